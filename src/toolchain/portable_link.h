#pragma once

#include "toolchain/toolchain.h"

namespace wheelmill {

// The flags that keep this machine out of a shared library: no RPATH, and no need for a new
// libstdc++. The files that they refer to are written into `folder`.
Strings portable_link_flags(const Compiler& compiler, const fs::path& folder);

}  // namespace wheelmill
