#include <fmt/format.h>

#include <map>

#include "cli/build_flags.h"
#include "cli/commands.h"

namespace wheelmill {
namespace {

void print_plan(const Plan& plan) {
  std::size_t cells = 0;
  for (const auto& wheel : plan.wheels) {
    fmt::print("{}\n", wheel.name.file());
    for (const auto& cell : wheel.cells) fmt::print("  {}\n", cell.id());
    cells += wheel.cells.size();
  }
  std::map<std::string, Strings> skipped_by_reason;
  for (const auto& skip : plan.skipped) {
    skipped_by_reason[skip.obstacle.reason].push_back(skip.cell.id());
  }
  for (const auto& [reason, ids] : skipped_by_reason) {
    fmt::print("skipped: {}\n  {}\n", reason, join(ids, "\n  "));
  }
  fmt::print("{} in {}; {} skipped\n", count_of(cells, "cell"),
             count_of(plan.wheels.size(), "wheel"), plan.skipped.size());
}

}  // namespace

Action declare_plan(const Flags& flags) {
  struct Options {
    ProjectRequest request;
    bool json = false;
  };
  const auto options = std::make_shared<Options>();
  flags.required("TARGET", options->request.target, kTargetHelp);
  flags.flag("--json", options->json, "Print JSON");
  declare_project_flags(flags, options->request);
  accept_build_flags(flags);

  return [options] {
    const Project project(options->request);
    options->json ? fmt::print("{}", plan_to_json(project.plan())) : print_plan(project.plan());
    return 0;
  };
}

}  // namespace wheelmill
