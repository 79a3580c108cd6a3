#pragma once

#include <functional>
#include <optional>

#include "publish/manifest.h"

namespace wheelmill {

// Keeps the wheels of a folder and its manifest in step. Each change is made under a lock and
// saved at once, so runs may share the folder, and a killed run loses nothing.
class OutputFolder {
 public:
  // Writes nothing yet. Throws UsageError if the folder cannot take this plan's wheels.
  OutputFolder(fs::path path, const Plan& plan);

  const fs::path& path() const { return path_; }
  fs::path log_file(const PlannedWheel& wheel) const {
    return path_ / "logs" / (wheel.id() + ".log");
  }

  // Whether it already holds this wheel, intact and made from these inputs.
  bool is_current(const PlannedWheel& wheel, const std::string& inputs_digest) const;

  // Records the start of a run: which wheels stay as they are, and which are yet to be built.
  void begin(const std::vector<const PlannedWheel*>& kept,
             const std::vector<const PlannedWheel*>& pending) const;
  void add(const PlannedWheel& wheel, const fs::path& file, const std::string& inputs_digest,
           const Provenance& provenance) const;
  // Also withdraws the wheel that an earlier run built, which no longer matches its sources.
  void mark_failed(const PlannedWheel& wheel, const std::string& code) const;

  // Runs `change` under the folder's lock, then saves the manifest.
  void update(const std::function<void(Manifest&)>& change) const;

 private:
  void withdraw(Manifest& manifest, const WheelName& name) const;

  fs::path path_;
  Manifest at_start_;
};

}  // namespace wheelmill
