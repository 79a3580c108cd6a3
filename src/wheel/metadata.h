#pragma once

#include "plan/plan.h"
#include "toolchain/toolchain.h"
#include "wheel/zip_writer.h"

namespace wheelmill {

// What a wheel was made from.
struct Provenance {
  std::string recipe_digest;
  std::string source_digest;
  Ingredients ingredients;
};

// The files of the dist-info folder, but for RECORD. `payload` is the rest of the wheel.
Members dist_info_files(const PlannedWheel& wheel, const Provenance& provenance,
                        const Members& payload);

// What a recipe's build-info file holds: the variant, for the package to check at import.
std::string build_info(const Variant& variant);

}  // namespace wheelmill
