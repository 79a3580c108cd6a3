#pragma once

#include "build/run.h"
#include "cli/flags.h"

// What the commands that plan or build have in common.
namespace wheelmill {

inline constexpr const char* kTargetHelp =
    "A matrix file, a recipe file or its folder, or a bundled recipe's name";

// All but TARGET itself.
void declare_project_flags(const Flags& flags, ProjectRequest& request);
// All but --out.
void declare_build_flags(const Flags& flags, BuildOptions& options);
// Lets a script pass one set of flags to plan, lock, fetch and build. --help does not list these.
void accept_build_flags(const Flags& flags);
void declare_out_flag(const Flags& flags, BuildOptions& options);

// Builds with a progress display, and logs a summary.
RunReport build_and_summarize(Project& project, const BuildOptions& options);
int exit_status_of(const RunReport& report);
int exit_status_after_stop(bool made_progress);

}  // namespace wheelmill
