#pragma once

#include "util/descriptor.h"

namespace wheelmill {

// Excludes other threads and processes until it is destroyed, or its holder dies.
class FileLock {
 public:
  // Waits, saying for whom. Throws Stopped. Goes on unlocked, with a warning, on a file system
  // that has no locks.
  explicit FileLock(const fs::path& path);

  // True only if the lock file exists and provably has no holder.
  static bool is_abandoned(const fs::path& path);

 private:
  Descriptor file_;
};

}  // namespace wheelmill
