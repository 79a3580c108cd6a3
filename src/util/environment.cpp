#include "util/environment.h"

#include <unistd.h>

#include "util/text.h"

namespace wheelmill {
namespace {

bool is_executable(const fs::path& path) {
  return is_file(path) && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

const Environment& inherited_environment() {
  static const Environment variables = [] {
    Environment found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      const auto equals = text.find('=');
      if (equals != std::string_view::npos) {
        found.emplace(text.substr(0, equals), text.substr(equals + 1));
      }
    }
    return found;
  }();
  return variables;
}

std::optional<std::string> lookup(const Environment& environment, const std::string& name) {
  const auto it = environment.find(name);
  if (it == environment.end() || it->second.empty()) return std::nullopt;
  return it->second;
}

Paths find_programs(std::string_view name, const Environment& environment) {
  Paths found;
  for (const auto& folder : split(lookup(environment, "PATH").value_or(""), ":")) {
    const auto candidate = fs::path(folder) / name;
    if (is_executable(candidate)) found.push_back(fs::absolute(candidate));
  }
  return found;
}

std::optional<fs::path> find_program(std::string_view name, const Environment& environment) {
  if (contains(name, "/")) {
    return is_executable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  const auto found = find_programs(name, environment);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

fs::path own_executable() {
  static const fs::path path = fs::read_symlink("/proc/self/exe");
  return path;
}

}  // namespace wheelmill
