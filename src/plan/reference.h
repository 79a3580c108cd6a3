#pragma once

#include <optional>

#include "plan/recipe.h"

namespace wheelmill {

// A recipe for a package that has none: "name==version", "git+URL@REV", or the path from `base` of
// an sdist or of a folder with a setup.py or a pyproject.toml. It takes the settings of the bundled
// recipe of that name, if there is one. Empty for any other reference.
std::optional<Recipe> recipe_for_package(std::string_view reference, const fs::path& base);

// Any of those, a recipe file, a folder with a recipe.toml, or a bundled name; followed by all that
// it brings. Throws UsageError.
std::vector<Recipe> load_reference(std::string_view reference, const fs::path& base);

}  // namespace wheelmill
