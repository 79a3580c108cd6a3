#pragma once

#include "build/run.h"

namespace wheelmill {

// Builds with a progress display, and logs a summary.
RunReport build_and_summarize(Project& project, const BuildOptions& options);
int exit_status_of(const RunReport& report);
int exit_status_after_stop(bool made_progress);

}  // namespace wheelmill
