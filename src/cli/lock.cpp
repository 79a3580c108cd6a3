#include <spdlog/spdlog.h>

#include "cli/build_flags.h"
#include "cli/commands.h"

namespace wheelmill {

Action declare_lock(const Flags& flags) {
  struct Options {
    ProjectRequest request;
    std::optional<Strings> upgrade;
  };
  const auto options = std::make_shared<Options>();
  flags.required("TARGET", options->request.target, kTargetHelp);
  flags.option_with_default(
      "--upgrade [NAME]",
      "Pin anew: everything, or torch, python, cuda, a recipe's source, or what holds that package",
      [&upgrade = options->upgrade](const std::string& names) {
        if (!upgrade) upgrade.emplace();
        append(*upgrade, split(names, ","));
      });
  declare_project_flags(flags, options->request);
  accept_build_flags(flags);

  return [options] {
    Project project(options->request);
    if (options->upgrade) project.unpin(*options->upgrade);
    const bool changed = project.update_lock();
    if (!is_file(project.lock_file())) {
      spdlog::info("this build downloads nothing, so there is nothing to lock");
      return 0;
    }
    spdlog::info("the lock {}", changed ? "was written" : "is up to date");
    fmt::print("{}\n", project.lock_file().string());
    return 0;
  };
}

}  // namespace wheelmill
