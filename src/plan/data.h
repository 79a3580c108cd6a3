#pragma once

#include "util/descriptor.h"

namespace wheelmill {

// The folder that holds matrix/, recipes/ and kernels/.
fs::path data_dir();

// This program's version. It is an input of every wheel.
std::string_view program_version();

}  // namespace wheelmill
