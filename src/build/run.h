#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "build/progress.h"
#include "build/project.h"
#include "publish/report.h"
#include "sandbox/sandbox.h"

namespace wheelmill {

struct BuildOptions {
  fs::path out = "wheelhouse";
  std::optional<fs::path> cache_dir;
  std::optional<fs::path> work_dir;
  std::optional<Bytes> cache_max;
  LimitRequest limits;
  int nice = 10;
  std::optional<SandboxKind> sandbox;
  bool fail_fast = false;
};

// Called as compiling starts. What it returns is kept until compiling ends.
using ShowProgress = std::function<std::shared_ptr<void>(const Progress&)>;

// Builds every wheel of the plan that the output folder lacks. A wheel that fails, or a stop
// request, shows in the report. Bad input throws, before the folder is touched.
RunReport build_project(Project& project, const BuildOptions& options,
                        const ShowProgress& show_progress);

}  // namespace wheelmill
