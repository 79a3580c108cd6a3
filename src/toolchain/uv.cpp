#include "toolchain/uv.h"

#include "plan/data.h"
#include "plan/document.h"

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

ProcessResult run_uv_on(const Strings& requirements, Strings arguments, const Store& store,
                        const std::string& settings) {
  const TempDir scratch(store.folder("tmp"));
  write_file(scratch.path() / "requirements.txt", join(requirements, "\n") + "\n");
  write_file(scratch.path() / "uv.toml", settings);
  append(arguments, {"--quiet", "--cache-dir", store.folder("uv")});
  if (arguments.front() == "install") arguments.emplace_back("--requirements");
  arguments.emplace_back("requirements.txt");
  auto command = uv_pip(arguments);
  command.cwd = scratch.path();
  return run(command);
}

Strings for_interpreter(const fs::path& interpreter) {
  return {"--python",      interpreter, "--python-platform", "x86_64-manylinux_2_28",
          "--only-binary", ":all:"};
}

std::map<std::string, PinnedFile> wheels_in_pylock(const std::string& pylock) {
  std::map<std::string, PinnedFile> wheels;
  for (const auto& package : Value::parse(pylock, "uv's answer").items_at("packages")) {
    const auto wheel = package.at("wheels").items().at(0);
    const auto url = wheel.text_or("url", wheel.text_or("path", ""));
    wheels[package.at("name").text()] = {replace_all(url.substr(url.rfind('/') + 1), "%2B", "+"),
                                         wheel.at("hashes").at("sha256").text()};
  }
  return wheels;
}

}  // namespace wheelmill
