#pragma once

#include <string>

#include "plan/recipe.h"

namespace wheelmill {

// The files of a recipe's source folder, without version control, caches, virtual environments,
// what earlier builds left, and wheelmill's own output.
class SourceTree {
 public:
  SourceTree(const Recipe& recipe, fs::path folder, const Paths& ignored);

  const fs::path& folder() const { return folder_; }
  // Relative paths, sorted.
  const Strings& files() const { return files_; }
  // Of their names and content, and of the licence files. Times and owners play no part.
  const std::string& digest() const { return digest_; }

  // Builds work on a copy, so the user's files are safe from them, and they from an edit.
  void copy_to(const fs::path& folder) const;

 private:
  void scan(const fs::path& relative, const Paths& ignored, int depth);
  std::string digest_in(const fs::path& folder) const;

  const Recipe& recipe_;
  const fs::path folder_;
  Strings files_;
  std::string digest_;
};

bool is_executable_by_owner(const fs::path& file);

}  // namespace wheelmill
