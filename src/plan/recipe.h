#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/arch.h"
#include "plan/python.h"
#include "util/files.h"
#include "util/text.h"

namespace wheelmill {

// How tightly an extension is tied to one Python, loosest first.
enum class PythonAbi { kNone, kAbi3, kCpython };

// Sources that are for some archs only.
struct SourceGroup {
  ArchSet archs;
  Strings sources;
  Strings defines;  // Seen by the whole extension, in the cells that build this group.
  Strings nvcc_flags;

  // Those of `archs` that run on the GPUs of `cell`: 9.0a for 9.0, and the reverse.
  ArchSet archs_for(const ArchSet& cell) const;
};

struct Extension {
  std::string place;  // "file:line"
  std::string module;
  PythonAbi python_abi = PythonAbi::kCpython;
  Strings sources;  // Globs. Like all paths in a recipe, they start at the source folder.
  Strings include_dirs;
  Strings defines;
  Strings libraries;
  Strings nvcc_flags;
  Strings cxx_flags;
  std::vector<SourceGroup> groups;
};

struct Recipe {
  fs::path file;
  std::string text_digest;
  std::string name;

  std::string distribution;
  std::string version;
  std::string local_version;  // Of a wheel with no extension, which has no variant to name.
  std::string description;
  std::string license;
  Strings license_files;
  Strings dependencies;

  fs::path source_dir;
  Strings packages;
  std::vector<Extension> extensions;
  std::string build_info;  // Where the wheel gets a JSON file that describes its variant.
  Strings imports;

  Strings brings;
  Strings cuda_packages;
  std::optional<Arch> min_arch;
  Python min_python{.minor = 9};
  int cxx_standard = 17;

  bool is_pure() const { return extensions.empty(); }
  PythonAbi python_abi() const;
};

Recipe load_recipe(const fs::path& file);

// A bundled recipe's name, or a path from `base`. Throws UsageError.
fs::path find_recipe(std::string_view reference, const fs::path& base);

// The recipe at `file`, followed by all that it brings.
std::vector<Recipe> load_recipe_and_companions(const fs::path& file);

Paths bundled_recipes();

}  // namespace wheelmill
