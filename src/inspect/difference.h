#pragma once

#include "util/files.h"
#include "util/text.h"

namespace wheelmill {

// The members in which two wheels differ, with the sections for a library: "_C.so (.text)".
Strings find_differences(const fs::path& wheel, const fs::path& other);

}  // namespace wheelmill
