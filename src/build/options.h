#pragma once

#include <optional>

#include "cache/remote_cache.h"
#include "governor/limits.h"
#include "sandbox/sandbox.h"

namespace wheelmill {

inline constexpr const char* kDefaultOut = "wheelhouse";

struct BuildOptions {
  fs::path out = kDefaultOut;
  std::optional<fs::path> cache_dir;
  std::optional<fs::path> work_dir;
  Paths not_sources;  // Should they lie in a source folder, as `out` and the cache may.
  std::optional<Bytes> cache_max;
  RemoteOptions remote;  // With no URL, there is none.
  LimitRequest limits;
  std::optional<Seconds> deadline;
  int nice = 10;
  std::optional<SandboxKind> sandbox;
  bool fail_fast = false;
};

}  // namespace wheelmill
