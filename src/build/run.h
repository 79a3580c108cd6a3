#pragma once

#include <functional>
#include <memory>

#include "build/options.h"
#include "build/progress.h"
#include "build/project.h"
#include "publish/report.h"

namespace wheelmill {

// Called as compiling starts. What it returns is kept until compiling ends.
using ShowProgress = std::function<std::shared_ptr<void>(const Progress&)>;

// Builds every wheel of the plan that the output folder lacks. A wheel that fails, or a stop
// request, shows in the report. Bad input throws, before the folder is touched.
RunReport build_project(Project& project, const BuildOptions& options,
                        const ShowProgress& show_progress);

}  // namespace wheelmill
