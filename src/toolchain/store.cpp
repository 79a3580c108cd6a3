#include "toolchain/store.h"

#include <spdlog/spdlog.h>

#include "util/error.h"
#include "util/file_lock.h"

namespace wheelmill {

fs::path Store::folder(const std::string& name) const {
  make_directories(root_ / name);
  return fs::canonical(root_ / name);
}

fs::path Store::ensure(const std::string& name, const std::string& digest,
                       const std::function<void(const fs::path&)>& install) const {
  auto target = folder("installed") / fmt::format("{}-{}", name, digest.substr(0, 16));
  const auto marker = target / "wheelmill-installed.json";
  if (is_file(marker)) return target;

  require_network(name);
  const FileLock lock(target.native() + ".lock");
  if (is_file(marker)) return target;
  spdlog::info("fetching {}", name);
  fs::remove_all(target);
  install(target);
  replace_file(marker, "{\"format\": 1}\n");
  return target;
}

void Store::require_network(const std::string& what) const {
  if (!offline_) return;
  throw Error(fmt::format("{} is not in the store {}, and --offline forbids fetching it", what,
                          root_.string()),
              "run `wheelmill fetch` with the same target and store, on a machine with a network",
              "download-failed");
}

}  // namespace wheelmill
