#include "plan/data.h"

#include <fmt/format.h>

#include "plan/configured.h"
#include "plan/variables.h"
#include "util/environment.h"
#include "util/error.h"

namespace wheelmill {

fs::path data_dir() {
  return lookup(inherited_environment(), variable::kDataDir).value_or(kConfiguredDataDir);
}

std::optional<fs::path> find_tool(std::string_view name) {
  const auto folder = lookup(inherited_environment(), variable::kToolsDir);
  const auto own = find_program(name, {{"PATH", folder.value_or("")}});
  return own ? own : find_program(name);
}

fs::path require_tool(std::string_view name) {
  if (const auto path = find_tool(name)) return *path;
  throw Error(fmt::format("{} is needed, and is not on PATH", name),
              "install it, or start wheelmill through scripts/wheelmill, which does");
}

std::string_view program_version() { return kConfiguredVersion; }

}  // namespace wheelmill
