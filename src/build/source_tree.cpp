#include "build/source_tree.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "publish/manifest.h"
#include "util/error.h"
#include "util/hash.h"
#include "util/stop.h"

namespace wheelmill {
namespace {

constexpr int kMaxDepth = 32;

// A backend would take these for up to date, and pack them.
bool is_from_earlier_build(const fs::path& path) {
  const auto is_setuptools_own = [](const fs::path& entry) {
    return matches_glob("*.linux-*", entry.filename().native());
  };
  return matches_glob("*.cpython-*.so", path.filename().native()) ||
         is_file(path / "CMakeCache.txt") ||
         (path.filename() == "build" && std::ranges::any_of(list_folder(path), is_setuptools_own));
}

bool is_clutter(const fs::path& path) {
  static const std::set<fs::path> kNames{".git", ".hg", ".svn", "__pycache__", ".DS_Store"};
  const auto name = path.filename().string();
  if (kNames.contains(name) || name.ends_with(".pyc") || name.ends_with(".lock.json") ||
      name.starts_with("wheelmill-run-") || matches_glob("slurm-*.out", name)) {
    return true;
  }
  return is_from_earlier_build(path) || is_file(path / "pyvenv.cfg") ||
         is_folder(path / "conda-meta") || is_file(path / "CACHEDIR.TAG") ||
         (is_file(path / kManifestName) && is_file(path / kChecksumsName));
}

}  // namespace

bool is_executable_by_owner(const fs::path& file) {
  return (fs::status(file).permissions() & fs::perms::owner_exec) != fs::perms::none;
}

SourceTree::SourceTree(const Recipe& recipe, fs::path folder, const Paths& ignored)
    : recipe_(recipe), folder_(std::move(folder)) {
  Paths resolved;
  for (const auto& path : ignored) resolved.push_back(fs::weakly_canonical(fs::absolute(path)));
  scan({}, resolved, 0);
  std::ranges::sort(files_);
  digest_ = digest_in(folder_);
}

void SourceTree::scan(const fs::path& relative, const Paths& ignored, int depth) {
  if (depth > kMaxDepth) {
    throw UsageError(
        fmt::format("{} is more than {} folders deep", (folder_ / relative).string(), kMaxDepth),
        "remove the symbolic link that makes a loop");
  }
  for (const auto& path : list_folder(folder_ / relative)) {
    if (is_clutter(path) || std::ranges::count(ignored, path) > 0) continue;
    if (fs::is_symlink(path) && !(fs::exists(path) && is_inside(fs::canonical(path), folder_))) {
      spdlog::warn("{} links out of the source folder, so the build will not see it",
                   path.string());
    } else if (is_folder(path)) {
      scan(relative / path.filename(), ignored, depth + 1);
    } else if (is_file(path)) {
      files_.push_back(relative / path.filename());
    }
  }
}

std::string SourceTree::digest_in(const fs::path& folder) const {
  Sha256 hash;
  for (const auto& file : files_) {
    throw_if_stopped();
    hash.field(file)
        .field(is_executable_by_owner(folder / file) ? "x" : "")
        .field(sha256_of_file(folder / file));
  }
  for (const auto& file : recipe_.license_files) {
    hash.field(sha256_of_file(folder_ / file));
  }
  return hash.hex();
}

void SourceTree::copy_to(const fs::path& folder) const {
  make_directories(folder);
  for (const auto& file : files_) {
    make_directories((folder / file).parent_path());
    fs::copy_file(folder_ / file, folder / file);
  }
  if (digest_in(folder) != digest_) {
    throw Error(fmt::format("{} changed while it was being read", folder_.string()),
                "run the same command again");
  }
}

}  // namespace wheelmill
