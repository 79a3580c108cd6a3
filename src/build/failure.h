#pragma once

#include <string_view>

#include "inspect/finding.h"

namespace wheelmill {

// Why a command failed: its own words, and the cause and the fix where they are known. Where they
// are not, the finding has `code`.
Finding diagnose_build_log(std::string_view log, const std::string& code);

Finding to_finding(const std::exception& exception);

}  // namespace wheelmill
