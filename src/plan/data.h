#pragma once

#include <optional>

#include "util/descriptor.h"

namespace wheelmill {

// The folder that holds matrix/, recipes/ and kernels/.
fs::path data_dir();

// A program that wheelmill runs: from WHEELMILL_TOOLS_DIR, else from PATH.
std::optional<fs::path> find_tool(std::string_view name);
// Throws an Error that says how to get it.
fs::path require_tool(std::string_view name);

// This program's version. It is an input of every wheel.
std::string_view program_version();

}  // namespace wheelmill
