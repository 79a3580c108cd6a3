#include "compile/session.h"

#include <fmt/format.h>
#include <link.h>

#include <set>

#include "util/environment.h"
#include "util/files.h"
#include "util/json.h"

namespace wheelmill {
namespace {

constexpr int kFormat = 1;

}  // namespace

Session Session::load(const fs::path& file) {
  Session session;
  read_versioned_json(file, kFormat, "", [&](const Json& json) {
    const auto path = [&](const char* key) { return json.at(key).get<std::string>(); };
    session = {.socket = path("socket"),
               .scratch = path("scratch"),
               .nvcc = path("nvcc"),
               .cxx = path("cxx"),
               .shared_link_flags = json.at("shared_link_flags").get<Strings>()};
    for (const auto& [name, folder] : json.at("folders").items()) {
      session.folders[name] = folder.get<std::string>();
    }
  });
  return session;
}

void write_shims(const Session& session, const fs::path& folder) {
  auto folders = Json::object();
  for (const auto& [name, path] : session.folders) folders[name] = path.string();
  const auto file = folder / "session.json";
  write_file(file, to_pretty_text({{"format", kFormat},
                                   {"socket", session.socket.string()},
                                   {"scratch", session.scratch.string()},
                                   {"nvcc", session.nvcc.string()},
                                   {"cxx", session.cxx.string()},
                                   {"folders", folders},
                                   {"shared_link_flags", session.shared_link_flags}}));

  // Scripts, not links: the session must be found even where a build clears the environment.
  for (const std::string compiler : {"nvcc", "c++"}) {
    const auto command = shell_join({own_executable(), std::string(kLauncherMode), file, compiler});
    write_file(folder / compiler, fmt::format("#!/bin/sh\nexec {} \"$@\"\n", command));
    fs::permissions(folder / compiler, fs::perms::owner_all);
  }
}

std::vector<fs::path> launcher_files() {
  std::set<fs::path> files{own_executable()};
  const auto add_folder = [](dl_phdr_info* library, std::size_t, void* found) {
    const fs::path path = library->dlpi_name;
    if (path.is_absolute()) {
      static_cast<std::set<fs::path>*>(found)->insert(path.parent_path().lexically_normal());
    }
    return 0;
  };
  dl_iterate_phdr(add_folder, &files);
  return {files.begin(), files.end()};
}

}  // namespace wheelmill
