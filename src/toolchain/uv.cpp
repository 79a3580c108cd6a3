#include "toolchain/uv.h"

#include "plan/data.h"

namespace wheelmill {
namespace {

std::optional<std::string> index_in_pip_conf(const fs::path& file) {
  std::optional<std::string> index;
  for (const auto& line : split(try_read_file(file).value_or(""), "\n")) {
    const auto separator = line.find_first_of("=:");
    if (separator == std::string::npos) continue;
    if (replace_all(trim(line.substr(0, separator)), "_", "-") == "index-url") {
      index = trim(line.substr(separator + 1));
    }
  }
  return index;
}

}  // namespace

std::optional<std::string> mirror_from_pip_settings(const Environment& environment) {
  const fs::path home = lookup(environment, "HOME").value_or("/");
  const fs::path config = lookup(environment, "XDG_CONFIG_HOME").value_or(home / ".config");
  for (const auto* name : {"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"}) {
    if (lookup(environment, name)) return std::nullopt;
  }
  for (const auto& file : Paths{config / "uv/uv.toml", "/etc/uv/uv.toml"}) {
    if (contains(try_read_file(file).value_or(""), "index")) return std::nullopt;
  }

  if (auto index = lookup(environment, "PIP_INDEX_URL")) return index;
  const Paths strongest_first{lookup(environment, "PIP_CONFIG_FILE").value_or(""),
                              config / "pip/pip.conf", home / ".pip/pip.conf", "/etc/pip.conf"};
  for (const auto& file : strongest_first) {
    if (auto index = index_in_pip_conf(file)) return index;
  }
  return std::nullopt;
}

Command uv_pip(const Strings& arguments) {
  // Run from the root, or the settings of whatever project we are started in would apply.
  Command command{.argv = {require_tool("uv"), "pip"}, .cwd = "/"};
  append(command.argv, arguments);
  command.environment["UV_PYTHON_DOWNLOADS"] = "never";
  command.environment.erase("UV_TORCH_BACKEND");
  if (const auto mirror = mirror_from_pip_settings(command.environment)) {
    command.environment["UV_DEFAULT_INDEX"] = *mirror;
  }
  return command;
}

}  // namespace wheelmill
