#pragma once

#include <string>
#include <string_view>

namespace wheelmill {

// libstdc++'s std::string and std::list layout: _GLIBCXX_USE_CXX11_ABI.
enum class Abi { kPreCxx11, kCxx11 };

// "cxx11" or "pre-cxx11".
std::string to_string(Abi abi);

// Also takes true, false, 1, 0 and cxx11abiTRUE. Throws UsageError.
Abi parse_abi(std::string_view text);

}  // namespace wheelmill
