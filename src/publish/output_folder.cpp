#include "publish/output_folder.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "publish/index.h"
#include "util/disk.h"
#include "util/error.h"
#include "util/file_lock.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

bool is_host_build(const ManifestEntry& entry) {
  return std::ranges::count(entry.provenance.ingredients, "host", &Ingredient::origin) > 0;
}

void settle(Manifest& manifest, const PlannedWheel& wheel) {
  for (const auto& cell : wheel.cells) {
    manifest.pending.erase(cell.id());
    manifest.failed.erase(cell.id());
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, const Plan& plan)
    : path_(std::move(path)), at_start_(read_manifest(path_)) {
  if (is_file(path_)) {
    throw UsageError(fmt::format("--out {} is a file", path_.string()), "name a folder");
  }
  require_one_recipe_per_distribution(at_start_, plan.wheels, path_);
}

std::optional<std::string> OutputFolder::find_current(const std::string& inputs_digest) const {
  for (const auto& [file, entry] : at_start_.wheels) {
    if (entry.inputs_digest == inputs_digest && is_intact(path_ / file, entry)) return file;
  }
  return std::nullopt;
}

void OutputFolder::begin(const std::map<std::string, const PlannedWheel*>& kept,
                         const std::vector<const PlannedWheel*>& pending,
                         const std::vector<Cell>& elsewhere) const {
  sweep_partial_files(path_);
  update([&](Manifest& manifest) {
    // So that `merge` can tell when a whole shard is missing.
    const auto built = built_cells(manifest);
    for (const auto& cell : elsewhere) {
      if (!built.contains(cell.id()) && !manifest.failed.contains(cell.id())) {
        manifest.pending.insert(cell.id());
      }
    }
    for (const auto& [file, wheel] : kept) {
      settle(manifest, *wheel);
      const auto entry = manifest.wheels.find(file);
      if (entry != manifest.wheels.end()) {
        entry->second.cells.insert(wheel->cells.begin(), wheel->cells.end());
      }
    }
    for (const auto* wheel : pending) {
      settle(manifest, *wheel);
      for (const auto& cell : wheel->cells) manifest.pending.insert(cell.id());
    }
  });
}

void OutputFolder::add(const PlannedWheel& wheel, const fs::path& file,
                       const std::string& inputs_digest, const Provenance& provenance) const {
  // Copied, since the work folder may be on another file system.
  const auto name = file.filename().string();
  AtomicFile copy(path_ / name);
  copy.write_from(file);
  ManifestEntry entry{sha256_of_file(file),
                      static_cast<Bytes>(fs::file_size(file)),
                      {wheel.cells.begin(), wheel.cells.end()},
                      inputs_digest,
                      provenance};

  update([&](Manifest& manifest) {
    const auto earlier = manifest.wheels.find(name);
    if (earlier != manifest.wheels.end() && earlier->second.inputs_digest == inputs_digest) {
      entry.cells.merge(earlier->second.cells);
    }
    auto named = wheel;
    named.name = *WheelName::parse(name);
    named.name.platform = wheel.name.platform;
    require_one_recipe_per_distribution(manifest, {named}, path_);
    withdraw(manifest, wheel.recipe->name, named.name);
    copy.commit();
    manifest.wheels[name] = entry;
    settle(manifest, wheel);
  });
}

void OutputFolder::mark_failed(const PlannedWheel& wheel, const std::string& code) const {
  update([&](Manifest& manifest) {
    withdraw(manifest, wheel.recipe->name, wheel.name);
    settle(manifest, wheel);
    for (const auto& cell : wheel.cells) manifest.failed[cell.id()] = code;
  });
}

void OutputFolder::withdraw(Manifest& manifest, const std::string& recipe,
                            const WheelName& name) const {
  std::erase_if(manifest.wheels, [&](const auto& item) {
    auto listed = *WheelName::parse(item.first);
    // A host build replaces an earlier one, even if that earned another platform tag.
    if (name.platform.starts_with("linux") && is_host_build(item.second)) {
      listed.platform = name.platform;
    }
    if (name.version.empty() && std::ranges::count(item.second.cells, recipe, &Cell::recipe) > 0) {
      listed.distribution = name.distribution;
      listed.version.clear();
    }
    if (listed != name) return false;
    if (is_intact(path_ / item.first, item.second)) {
      fs::remove(path_ / item.first);  // Else it is not ours.
    }
    return true;
  });
}

void OutputFolder::index(const Manifest& manifest) const {
  IndexOptions options;
  for (const auto& [file, entry] : manifest.wheels) options.known_sha256[file] = entry.sha256;
  // Such a wheel is someone else's, and no failure of this run.
  for (const auto& left_out : write_index(path_, options).findings) {
    spdlog::warn("{}", left_out.message);
  }
}

void OutputFolder::update(const std::function<void(Manifest&)>& change) const {
  const FileLock lock(path_ / "logs/.lock");
  auto manifest = read_manifest(path_);
  change(manifest);
  write_manifest(manifest, path_);
}

}  // namespace wheelmill
