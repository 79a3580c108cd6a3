#pragma once

#include "wheel/metadata.h"

namespace wheelmill {

// What a builder makes.
struct Product {
  Members payload;
  Members description;  // METADATA and the like, by their paths within the dist-info folder.
  Paths binaries;       // Those of the payload.
};

// Writes the wheel into `folder`, under its planned name, and returns its path.
fs::path pack_wheel(const PlannedWheel& wheel, const Provenance& provenance, const Product& product,
                    std::time_t timestamp, const fs::path& folder);

}  // namespace wheelmill
