#pragma once

#include <optional>

#include "plan/abi.h"
#include "plan/version.h"
#include "util/files.h"

namespace wheelmill {

// A torch on disk, as its own files describe it. It is never imported for this.
struct Torch {
  fs::path dir;  // The package's folder.
  Version version;
  std::optional<Version> cuda;  // Unset in a CPU-only torch.
  Abi abi = Abi::kCxx11;
  int cxx_standard = 17;
  int oldest_gcc = 0;
  std::optional<int> newest_gcc;  // Its own bound for its CUDA, which may be below nvcc's.

  Paths include_dirs() const { return {dir / "include", dir / "include/torch/csrc/api/include"}; }
  fs::path lib_dir() const { return dir / "lib"; }
};

Torch read_torch(const fs::path& dir);

}  // namespace wheelmill
