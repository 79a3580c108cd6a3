#pragma once

#include <string_view>

#include "inspect/finding.h"

namespace wheelmill {

// The known causes of failure that a log shows, from matrix/explain.toml: the most likely first,
// one for each code. Empty when it does not know.
Findings explain_log(std::string_view log);

}  // namespace wheelmill
