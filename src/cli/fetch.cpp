#include <spdlog/spdlog.h>

#include "build/folders.h"
#include "cli/build_flags.h"
#include "cli/commands.h"

namespace wheelmill {

Action declare_fetch(const Flags& flags) {
  const auto request = std::make_shared<ProjectRequest>();
  flags.required("TARGET", request->target, kTargetHelp);
  declare_project_flags(flags, *request);
  accept_build_flags(flags);

  return [request] {
    Project project(*request);
    if (project.update_lock()) spdlog::info("wrote {}", project.lock_file().string());
    project.fetch_all();
    spdlog::info("the store has all that is needed for {}",
                 count_of(project.plan().wheels.size(), "wheel"));
    fmt::print("{}\n", store_dir(request->store_dir).string());
    return 0;
  };
}

}  // namespace wheelmill
