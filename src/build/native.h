#pragma once

#include "build/source_tree.h"
#include "plan/plan.h"
#include "toolchain/toolchain.h"
#include "wheel/zip_writer.h"

// The native builder: a recipe becomes a ninja file, with no setup.py and no import of torch.
namespace wheelmill {

// Throws UsageError for a pattern that matches nothing, or a file that cannot be compiled.
void check_sources(const Recipe& recipe, const SourceTree& tree);

struct NativeBuild {
  std::string ninja_file;
  Strings libraries;  // Their paths in the wheel, and below the build folder's lib/.
};

// `source` is where the tree has been copied to.
NativeBuild plan_native_build(const PlannedWheel& wheel, const Toolchain& toolchain,
                              const SourceTree& tree, const fs::path& source);

// The wheel's files that need no compiler.
Members package_files(const PlannedWheel& wheel, const SourceTree& tree, const fs::path& source);

}  // namespace wheelmill
