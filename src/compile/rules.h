#pragma once

#include <string>

#include "compile/flags.h"
#include "plan/arch.h"

namespace wheelmill {

enum class Tool { kNvcc, kCxx, kCc };

// How the commands of someone else's build script are brought into line with the cell.
struct CommandRules {
  ArchSet archs;  // Empty leaves them as they are.
  bool add_archs = false;
  int cxx_standard = 0;  // An older -std is raised to this.
  Strings nvcc_flags;    // These two are added to each compile.
  Strings cxx_flags;
  bool drop_absolute_rpaths = false;
};

Arguments classify_arguments(Tool tool, const Strings& words);

struct AdjustedCommand {
  Strings words;
  std::string raised_flag;  // The -std that was too old, if there was one.
};

AdjustedCommand apply_rules(const CommandRules& rules, Tool tool, const Strings& words);

}  // namespace wheelmill
