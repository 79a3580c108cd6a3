#pragma once

#include <functional>
#include <string>

#include "util/files.h"

namespace wheelmill {

// Downloads, and what is unpacked from them. Runs may share it.
class Store {
 public:
  Store(fs::path root, bool offline) : root_(std::move(root)), offline_(offline) {}

  // A folder of the store's, created if need be. Its path has no symbolic links.
  fs::path folder(const std::string& name) const;

  // The folder of a package set, made by `install` unless an earlier run finished doing so.
  // It is made in place, not renamed into place, since conda writes the path into files.
  fs::path ensure(const std::string& name, const std::string& digest,
                  const std::function<void(const fs::path&)>& install) const;

  // Throws an Error, naming `what`, under --offline.
  void require_network(const std::string& what) const;

 private:
  fs::path root_;
  bool offline_;
};

}  // namespace wheelmill
