#include "build/install.h"

#include <spdlog/spdlog.h>

#include "cli/build_flags.h"
#include "cli/commands.h"
#include "util/error.h"

namespace wheelmill {
namespace {

struct InstallOptions {
  ProjectRequest request;
  BuildOptions build;
};

int build_and_install(InstallOptions options) {
  if (options.request.toolchain == ToolchainChoice::kManaged) {
    throw UsageError("install builds against the environment's own torch",
                     "drop --toolchain managed, or build first and install from the folder");
  }
  options.request.toolchain = ToolchainChoice::kHost;
  Project project(options.request);

  Strings modules;
  std::set<std::string> recipes;
  for (const auto& wheel : project.plan().wheels) {
    if (!recipes.insert(wheel.recipe->name).second) {
      throw UsageError(
          fmt::format("{} has several wheels for this environment", wheel.recipe->name),
          "choose one with --arch or --only");
    }
    append(modules, wheel.recipe->imports);
  }
  const auto report = build_and_summarize(project, options.build);
  if (const int status = exit_status_of(report); status != 0) return status;

  const auto wheels = finished_wheels(report, options.build.out);
  install_wheels(wheels, *project.host(), options.request.offline);
  try_imports(modules, *project.host());
  for (const auto& wheel : wheels) fmt::print("{}\n", wheel.string());
  spdlog::info("installed into {}{}", project.host()->prefix.string(),
               modules.empty() ? "" : ", and imported " + join(modules, ", "));
  return 0;
}

}  // namespace

Action declare_install(const Flags& flags) {
  const auto options = std::make_shared<InstallOptions>();
  flags.required("TARGET", options->request.target, kTargetHelp);
  declare_out_flag(flags, options->build);
  declare_project_flags(flags, options->request);
  declare_build_flags(flags, options->build);
  return [options] { return build_and_install(*options); };
}

}  // namespace wheelmill
