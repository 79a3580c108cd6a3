#pragma once

#include <optional>

#include "util/descriptor.h"
#include "util/lease.h"

namespace wheelmill {

// Excludes other threads and processes until it is destroyed, or its holder dies.
class FileLock {
 public:
  // Waits, saying for whom. Throws Stopped. Takes a Lease on a file system that has no locks.
  explicit FileLock(const fs::path& path);

  // True only if the lock file exists and provably has no holder.
  static bool is_abandoned(const fs::path& path);

 private:
  bool try_to_take(const fs::path& path);

  Descriptor file_;
  std::optional<Lease> lease_;
};

// Says "in use" for as long as the descriptor is open. Any number of processes can say so at once.
Descriptor mark_in_use(const fs::path& path);
// Empty if anyone has marked the path. Otherwise, no one can until the descriptor is closed.
std::optional<Descriptor> claim_if_unused(const fs::path& path);

}  // namespace wheelmill
