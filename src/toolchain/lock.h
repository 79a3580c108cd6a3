#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/version.h"
#include "util/files.h"
#include "util/text.h"

namespace wheelmill {

struct PinnedFile {
  std::string file;  // A conda package's has its platform folder: "linux-64/ninja-….conda".
  std::string sha256;

  bool operator==(const PinnedFile&) const = default;
};

struct PinnedEnvironment {
  Strings specs;  // What was asked for. The pins are stale once this differs.
  std::map<std::string, PinnedFile> packages;

  bool operator==(const PinnedEnvironment&) const = default;
};

struct PinnedTorch {
  std::string version;  // As its index spells it: "2.9.1" on PyPI, "2.9.1+cu126" on PyTorch's.
  std::map<std::string, PinnedFile> wheels;  // By ABI tag.

  bool operator==(const PinnedTorch&) const = default;
};

struct PinnedSource {
  std::string spec;    // What was asked for. The pin is stale once this differs.
  std::string digest;  // An sdist's sha256, or a commit.

  bool operator==(const PinnedSource&) const = default;
};

// Names, versions and hashes, and never a host: mirrors are the user's own business.
struct Lock {
  std::map<std::string, PinnedEnvironment> environments;  // "cuda-12.8", "python-3.12", ...
  std::map<Version, Version> torch_versions;              // 2.9 to 2.9.1
  std::map<std::string, PinnedTorch> torch_builds;        // "2.9.1+cu128"
  std::map<std::string, PinnedEnvironment> python_packages;
  std::map<std::string, PinnedSource> sources;  // By recipe.

  bool operator==(const Lock&) const = default;
};

// A file that does not exist is an empty lock. Throws UsageError if it is damaged.
Lock read_lock(const fs::path& file);
void write_lock(const Lock& lock, const fs::path& file);

// Drops the pins that `name` means: "torch", "python", "cuda-12.8", a recipe's source, or every
// environment that has a package of that name. False if it means none.
bool unpin(Lock& lock, const std::string& name);

}  // namespace wheelmill
