#pragma once

#include "inspect/finding.h"
#include "inspect/runtime.h"

namespace wheelmill {

struct Pick {
  // The best wheel of each distribution that has one that works; those with binaries come first.
  Paths wheels;
  // Warnings about those wheels. For a distribution without one, errors: why each wheel fails.
  // Every message starts with a file name.
  Findings findings;
};

// Stricter than diagnose_wheel: a wheel for another torch or CUDA is never picked, though it might
// load. Throws UsageError if the folder holds no wheel.
Pick pick_wheels(const fs::path& folder, const Runtime& runtime);

}  // namespace wheelmill
