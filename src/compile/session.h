#pragma once

#include "compile/path_map.h"

namespace wheelmill {

inline constexpr std::string_view kLauncherMode = "--as-launcher";

// What the launchers of one cell need to know.
struct Session {
  fs::path socket;
  fs::path scratch;
  fs::path nvcc;
  fs::path cxx;
  PathMap::Folders folders;
  Strings shared_link_flags;  // Added to every link of a shared library.

  static Session load(const fs::path& file);
};

// Fills `folder` with programs named nvcc and c++, which start launchers for the session.
void write_shims(const Session& session, const fs::path& folder);

// The files that a launcher runs from, and that its sandbox must therefore show.
std::vector<fs::path> launcher_files();

}  // namespace wheelmill
