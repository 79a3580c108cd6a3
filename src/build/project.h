#pragma once

#include <optional>
#include <string>

#include "cluster/shard.h"
#include "toolchain/host_python.h"
#include "toolchain/locker.h"
#include "toolchain/managed.h"

namespace wheelmill {

enum class ToolchainChoice { kAuto, kHost, kManaged };

// A TARGET, and the flags that say what is to be built and with what.
struct ProjectRequest {
  std::string target;
  Axes axes;
  Strings only;
  std::optional<Shard> shard;
  bool compile_only = false;  // A shard is then one of each wheel's steps, not one of the wheels.
  ToolchainChoice toolchain = ToolchainChoice::kAuto;
  std::optional<std::string> env;
  std::optional<fs::path> cuda_home;
  std::optional<fs::path> lock_file;
  std::optional<fs::path> store_dir;
  std::optional<Bytes> store_max;
  bool locked = false;
  bool offline = false;
};

// The flag that forbids changes to the lock, if one does.
std::optional<std::string> lock_frozen_by(const ProjectRequest& request);

// Joins a matrix with its lock and this machine: the plan, and a toolchain for each wheel.
class Project {
 public:
  // Reads files and asks the host's Python, but needs no network. Throws UsageError.
  explicit Project(ProjectRequest request);
  Project(const Project&) = delete;

  const ProjectRequest& request() const { return request_; }
  const Store& store() const { return store_; }
  const Plan& plan() const { return plan_; }
  const fs::path& lock_file() const { return lock_file_; }
  // Set for a host build.
  const std::optional<HostPython>& host() const { return host_; }
  // Files and folders of ours that may lie in a source folder, yet are no part of it.
  Paths own_paths() const;

  // Forgets pins, for update_lock() to make anew: those that `names` mean, or else all.
  void unpin(const Strings& names);
  // Pins whatever the plan needs and the lock lacks. Returns whether the file changed.
  bool update_lock();

  // These need update_lock() first.
  void fetch_all() const;
  fs::path source_dir(const PlannedWheel& wheel) const;
  // Unset for a host build, whose inputs no lock describes.
  std::optional<Ingredients> locked_ingredients(const PlannedWheel& wheel) const;
  Toolchain toolchain(const PlannedWheel& wheel) const;

 private:
  void take_axes_from_host(bool is_host);
  Plan whole_plan();
  void narrow_plan();
  void pin_toolchain(const PlannedWheel& wheel, Locker& locker) const;
  std::optional<PackagesRequest> build_modules(const PlannedWheel& wheel) const;
  Toolchain host_toolchain(const PlannedWheel& wheel) const;
  std::optional<Compiler> host_compiler() const;

  const ProjectRequest request_;
  const Store store_;
  Matrix matrix_;
  PlanFacts facts_;
  std::optional<HostPython> host_;
  mutable std::optional<Compiler> host_compiler_;
  fs::path lock_file_;
  Lock lock_;
  Plan plan_;
};

}  // namespace wheelmill
