#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/elf.h"
#include "inspect/finding.h"
#include "plan/abi.h"

namespace wheelmill {

// The C++ spelling, with std::string written short. A name that is not mangled comes back as it is.
std::string demangle(const std::string& symbol);

// Whether it is torch's to define.
bool is_torch_symbol(std::string_view symbol);

// Empty for a symbol that both ABIs spell alike.
std::optional<Abi> abi_of_symbol(const std::string& symbol);

// The libraries in which the loader looks a symbol up.
using SymbolScope = std::vector<const ElfFile*>;

SymbolScope scope_of(const ElfFiles& files);
Strings unresolved_imports(const ElfFile& library, const SymbolScope& scope);

// Why the torch symbols that `library` imports are not all in `scope`: another ABI, or another
// torch. `torch_name` is how messages call that torch.
Findings check_torch_symbols(const ElfFile& library, const SymbolScope& scope,
                             std::string_view torch_name);

}  // namespace wheelmill
