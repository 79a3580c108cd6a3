#pragma once

#include <functional>
#include <map>
#include <string>
#include "util/files.h"
#include "util/units.h"

namespace wheelmill {

// Downloads, and what is unpacked from them. Runs may share it; one Store is for one thread.
class Store {
 public:
  Store(fs::path root, bool offline) : root_(std::move(root)), offline_(offline) {}

  // A folder of the store's, created if need be. Its path has no symbolic links.
  fs::path folder(const std::string& name) const;

  // The folder of a package set, made by `install` unless an earlier run finished doing so.
  // It is made in place, not renamed into place, since conda writes the path into files.
  // No run's prune() touches it until release().
  fs::path ensure(const std::string& name, const std::string& digest,
                  const std::function<void(const fs::path&)>& install,
                  bool needs_network = true) const;
  void release() const { in_use_.clear(); }

  Bytes size() const;
  // Drops the installers' downloads, then what was used longest ago, until the rest fits or is in
  // use.
  void prune(Bytes keep) const;

 private:
  fs::path root_;
  bool offline_;
  mutable std::map<fs::path, Descriptor> in_use_;
};

}  // namespace wheelmill
