#pragma once

#include "toolchain/lock.h"
#include "toolchain/store.h"
#include "toolchain/toolchain.h"

// Sets of wheels with all that they require, through uv.
namespace wheelmill {

struct PackagesRequest {
  std::string name;  // Its key in the lock.
  Strings specs;
  Strings index_arguments;
  bool with_torch = false;  // Otherwise torch is left out, whatever requires it.
};

PinnedEnvironment solve_packages(const PackagesRequest& request, const fs::path& interpreter,
                                 const Store& store);

// Returns a folder for PYTHONPATH. Throws Error "hash-mismatch" or "download-failed".
fs::path install_packages(const PackagesRequest& request, const PinnedEnvironment& pinned,
                          const fs::path& interpreter, const Store& store);

Ingredients wheel_ingredients(const PinnedEnvironment& pinned);

}  // namespace wheelmill
