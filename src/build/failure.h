#pragma once

#include <string_view>

#include "inspect/finding.h"

namespace wheelmill {

// Why ninja failed: the compiler's own words, and the cause and the fix where they are known.
Finding diagnose_build_log(std::string_view log);

Finding to_finding(const std::exception& exception);

}  // namespace wheelmill
