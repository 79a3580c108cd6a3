#pragma once

#include "wheel/metadata.h"

namespace wheelmill {

// Writes the wheel into `folder`, under its planned name, and returns its path.
fs::path pack_wheel(const PlannedWheel& wheel, const Provenance& provenance, Members payload,
                    std::time_t timestamp, const fs::path& folder);

}  // namespace wheelmill
