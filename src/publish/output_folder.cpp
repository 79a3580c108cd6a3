#include "publish/output_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "util/error.h"
#include "util/file_lock.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

bool is_intact(const fs::path& file, const ManifestEntry& entry) {
  return is_file(file) && sha256_of_file(file) == entry.sha256;
}

bool is_host_build(const ManifestEntry& entry) {
  return std::ranges::count(entry.provenance.ingredients, "host", &Ingredient::origin) > 0;
}

void settle(Manifest& manifest, const PlannedWheel& wheel) {
  for (const auto& cell : wheel.cells) {
    manifest.pending.erase(cell.id());
    manifest.failed.erase(cell.id());
  }
}

// Installers would prefer one of two projects of one name in silence.
void require_one_recipe_per_distribution(const Manifest& manifest, const Plan& plan,
                                         const fs::path& folder) {
  std::map<std::string, std::string> recipes;
  for (const auto& [file, entry] : manifest.wheels) {
    if (!entry.cells.empty()) {
      recipes.emplace(WheelName::parse(file)->distribution, entry.cells.begin()->recipe);
    }
  }
  for (const auto& wheel : plan.wheels) {
    const auto& other = recipes.emplace(wheel.name.distribution, wheel.recipe->name).first->second;
    if (other == wheel.recipe->name) continue;
    throw UsageError(
        fmt::format("{} would hold wheels named {} from both {} and {}", folder.string(),
                    wheel.name.distribution, other, wheel.recipe->name),
        "give each its own --out");
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, const Plan& plan)
    : path_(std::move(path)), at_start_(read_manifest(path_)) {
  if (is_file(path_)) {
    throw UsageError(fmt::format("--out {} is a file", path_.string()), "name a folder");
  }
  require_one_recipe_per_distribution(at_start_, plan, path_);
}

bool OutputFolder::is_current(const PlannedWheel& wheel, const std::string& inputs_digest) const {
  const auto entry = at_start_.wheels.find(wheel.name.file());
  return entry != at_start_.wheels.end() && entry->second.inputs_digest == inputs_digest &&
         is_intact(path_ / entry->first, entry->second);
}

void OutputFolder::begin(const std::vector<const PlannedWheel*>& kept,
                         const std::vector<const PlannedWheel*>& pending) const {
  update([&](Manifest& manifest) {
    for (const auto* wheel : kept) {
      settle(manifest, *wheel);
      const auto entry = manifest.wheels.find(wheel->name.file());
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
  Descriptor::open_to_read(file).read_to_end([&](std::string_view bytes) { copy.write(bytes); });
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
    withdraw(manifest, wheel.name);
    copy.commit();
    manifest.wheels[name] = entry;
    settle(manifest, wheel);
  });
}

void OutputFolder::mark_failed(const PlannedWheel& wheel, const std::string& code) const {
  update([&](Manifest& manifest) {
    withdraw(manifest, wheel.name);
    settle(manifest, wheel);
    for (const auto& cell : wheel.cells) manifest.failed[cell.id()] = code;
  });
}

void OutputFolder::withdraw(Manifest& manifest, const WheelName& name) const {
  std::erase_if(manifest.wheels, [&](const auto& item) {
    auto listed = *WheelName::parse(item.first);
    // A host build replaces an earlier one, even if that earned another platform tag.
    if (name.platform.starts_with("linux") && is_host_build(item.second)) {
      listed.platform = name.platform;
    }
    if (listed != name) return false;
    if (is_intact(path_ / item.first, item.second))
      fs::remove(path_ / item.first);  // Else it is not ours.
    return true;
  });
}

void OutputFolder::update(const std::function<void(Manifest&)>& change) const {
  const FileLock lock(path_ / "logs/.lock");
  auto manifest = read_manifest(path_);
  change(manifest);
  write_manifest(manifest, path_);
}

}  // namespace wheelmill
