#pragma once

#include <optional>

#include "plan/recipe.h"
#include "toolchain/lock.h"
#include "toolchain/store.h"

namespace wheelmill {

// uv needs a Python to look up an sdist. This is called only then.
using FindInterpreter = std::function<fs::path()>;

// What a pin of this source stands for. Empty if it needs none: it is local, or names its own hash.
std::optional<std::string> source_spec(const Source& source);

// Asks the index for the sdist's hash, or the repository for the commit.
PinnedSource pin_source(const Source& source, const FindInterpreter& interpreter,
                        const Store& store);

// The folder that holds the recipe's sources, which the lock must pin if they need it.
// Throws Error "hash-mismatch" or "download-failed".
fs::path fetch_source(const Recipe& recipe, const Lock& lock, const FindInterpreter& interpreter,
                      const Store& store);

}  // namespace wheelmill
