#pragma once

#include <optional>
#include <string>

#include "toolchain/host_python.h"
#include "toolchain/managed.h"

namespace wheelmill {

enum class ToolchainChoice { kAuto, kHost, kManaged };

// A TARGET, and the flags that say what is to be built and with what.
struct ProjectRequest {
  std::string target;
  Axes axes;
  Strings only;
  ToolchainChoice toolchain = ToolchainChoice::kAuto;
  std::optional<std::string> env;
  std::optional<fs::path> cuda_home;
  std::optional<fs::path> lock_file;
  std::optional<fs::path> store_dir;
  bool locked = false;
  bool offline = false;
};

// Joins a matrix with its lock and this machine: the plan, and a toolchain for each wheel.
class Project {
 public:
  // Reads files and asks the host's Python, but needs no network. Throws UsageError.
  explicit Project(ProjectRequest request);
  Project(const Project&) = delete;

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

  // Unset for a host build, whose inputs no lock describes. These two need update_lock() first.
  std::optional<Ingredients> locked_ingredients(const PlannedWheel& wheel) const;
  Toolchain toolchain(const PlannedWheel& wheel) const;

 private:
  void take_axes_from_host(bool is_host);
  Plan whole_plan();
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
