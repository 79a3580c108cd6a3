#pragma once

#include "build/source_tree.h"
#include "build/workshop.h"
#include "wheel/pack.h"

// The native builder: a recipe becomes a ninja file, with no setup.py and no import of torch.
namespace wheelmill {

// Throws UsageError for a pattern that matches nothing, or a file that cannot be compiled.
void check_sources(const Recipe& recipe, const SourceTree& tree);

// With no workshop, the recipe must be a pure one. `source` is where the tree has been copied to.
Product build_natively(const PlannedWheel& wheel, const SourceTree& tree, const fs::path& source,
                       const Toolchain* toolchain, const Workshop* workshop);

}  // namespace wheelmill
