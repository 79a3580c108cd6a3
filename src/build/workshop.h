#pragma once

#include <functional>

#include "compile/server.h"
#include "toolchain/toolchain.h"

namespace wheelmill {

// What all cells of a run share.
struct Mill {
  const Sandbox& sandbox;
  StepRunner& steps;
  fs::path scratch;
  int width = 1;  // How many compiles a build starts at once. The governor decides how many run.
  int nice = 0;
};

// The place where one wheel is built: a sandbox with no network and a clean environment, in which
// the sources and the toolchain are read-only, and nvcc and c++ lead to the launcher.
class Workshop {
 public:
  Workshop(const Mill& mill, const StepOrigin& origin, const Toolchain& toolchain,
           const fs::path& source);

  // The one folder that a build can write to, and where its commands start.
  const fs::path& build_dir() const { return build_dir_; }
  int width() const { return mill_.width; }

  // Returns the status. Throws the Error behind it, if the driver knows one.
  int run(const Strings& argv, const ChunkSink& output) const;

 private:
  const Mill& mill_;
  const TempDir root_;
  const fs::path build_dir_;
  Access access_;
  Environment environment_;
  CompileServer server_;
};

// The variables of this process that would change other tools' builds, and do not change ours.
Strings ignored_variables(const Environment& environment);

}  // namespace wheelmill
