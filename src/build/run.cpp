#include "build/run.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "build/failure.h"
#include "build/folders.h"
#include "build/native.h"
#include "build/wheel_job.h"
#include "publish/index.h"
#include "publish/report_html.h"
#include "util/parallel.h"
#include "util/stop.h"

namespace wheelmill {
namespace {

// Enough to keep all CPUs busy while one wheel links and packs; each holds scratch space.
std::size_t wheels_at_once(int cpus) {
  return static_cast<std::size_t>(std::clamp(cpus / 4, 2, 16));
}

// Wider than the machine, so that the governor has steps to choose from. But a compile that only
// waits costs memory too, and those of all live wheels may take no more than a tenth.
int compiles_at_once(const Limits& limits, std::size_t live_wheels) {
  constexpr Bytes kLauncherMemory = 20 * kMiB;
  const auto affordable = limits.memory / 10 / kLauncherMemory / static_cast<Bytes>(live_wheels);
  return static_cast<int>(std::clamp<Bytes>(affordable, 1, 2 * limits.cpus));
}

std::time_t wheel_timestamp() {
  const auto text = lookup(inherited_environment(), "SOURCE_DATE_EPOCH");
  const auto seconds = text ? parse_integer(trim(*text)) : 0;
  if (!seconds) {
    throw UsageError(fmt::format("SOURCE_DATE_EPOCH is \"{}\"", *text),
                     "give a number of seconds, or unset it");
  }
  return std::max<std::time_t>(*seconds, kZipEpoch);
}

class Run {
 public:
  Run(const Project& project, const BuildOptions& options)
      : project_(project),
        options_(options),
        cache_dir_(cache_dir(options.cache_dir)),
        out_(options.out, project.plan()),
        sandbox_(Sandbox::choose(options.sandbox)),
        scratch_(work_dir(options.work_dir)) {
    report_.skipped = project.plan().skipped;
    report_.sandbox = to_string(sandbox_.kind());
  }

  RunReport execute(const ShowProgress& show_progress) {
    const auto began = Clock::now();
    gather_inputs();
    open_output();
    build_pending(show_progress);
    report_.time = Clock::now() - began;
    out_.update([&](const Manifest& manifest) { publish(manifest); });
    if (options_.cache_max) StepCache(cache_dir_).prune(*options_.cache_max);
    return std::move(report_);
  }

 private:
  struct Source {
    SourceTree tree;
    bool is_copied = false;
  };

  Source& source_of(const Recipe& recipe) {
    auto known = sources_.find(recipe.name);
    if (known == sources_.end()) {
      auto ignored = project_.own_paths();
      append(ignored, {options_.out, cache_dir_});
      known = sources_.emplace(recipe.name, Source{SourceTree(recipe, ignored)}).first;
      check_sources(recipe, known->second.tree);
    }
    return known->second;
  }

  // All that can prove to be bad input comes first, while the output folder is as it was.
  void gather_inputs() {
    const auto timestamp = wheel_timestamp();
    for (const auto& wheel : project_.plan().wheels) {
      auto& source = source_of(*wheel.recipe);
      auto& result =
          report_.wheels.emplace_back(WheelResult{wheel.id(), wheel.name.file(), wheel.cells});
      auto& job = jobs_.emplace_back(WheelJob{
          &wheel, &source.tree, scratch_.path() / "source" / wheel.recipe->name, {}, timestamp});
      const auto locked = project_.locked_ingredients(wheel);
      if (locked && out_.is_current(wheel, inputs_digest(job, *locked))) {
        result.state = WheelState::kCached;
      } else if (!std::exchange(source.is_copied, true)) {
        source.tree.copy_to(job.source);
      }
    }
    for (const auto index : indices_in(WheelState::kPending)) {
      try {
        if (!jobs_[index].wheel->recipe->is_pure()) {
          jobs_[index].toolchain = project_.toolchain(*jobs_[index].wheel);
        }
      } catch (const Error& error) {
        if (error.code() == "hash-mismatch" || options_.fail_fast) throw;
        report_.wheels[index].findings = {to_finding(error)};
      }
    }
  }

  void open_output() const {
    const auto wheels_in = [&](WheelState state) {
      std::vector<const PlannedWheel*> wheels;
      for (const auto index : indices_in(state)) wheels.push_back(jobs_[index].wheel);
      return wheels;
    };
    out_.begin(wheels_in(WheelState::kCached), wheels_in(WheelState::kPending));
  }

  void build_pending(const ShowProgress& show_progress) {
    const auto pending = indices_in(WheelState::kPending);
    const auto machine = Machine::current();
    const auto& limits = report_.limits = detect_limits(machine, options_.limits);
    if (pending.empty()) return;
    spdlog::info("building {} in {} ({}) on {} ({}), sandbox: {}",
                 count_of(pending.size(), "wheel"), format_bytes(limits.memory),
                 limits.memory_source, count_of(static_cast<std::size_t>(limits.cpus), "CPU"),
                 limits.cpu_source, report_.sandbox);
    if (const auto ignored = ignored_variables(inherited_environment()); !ignored.empty()) {
      spdlog::info("note: builds get a clean environment, so these are ignored: {}",
                   join(ignored, ", "));
    }

    const StepCache cache(cache_dir_);
    Governor governor(machine, limits, cache_dir_ / "history.json");
    StepLog steps;
    StepRunner runner(cache, governor, sandbox_, steps, options_.nice);
    const auto live_wheels = std::min(pending.size(), wheels_at_once(limits.cpus));
    const Mill mill{sandbox_, runner, scratch_.path(), compiles_at_once(limits, live_wheels),
                    options_.nice};
    Progress progress(static_cast<int>(pending.size()), governor, steps, limits.memory);
    {
      const auto display = show_progress(progress);
      for_each_index(pending.size(), live_wheels, [&](std::size_t i) {
        build_one(jobs_[pending[i]], mill, progress, report_.wheels[pending[i]]);
      });
    }
    report_.counts = steps.counts();
    report_.steps = steps.records();
    report_.peak_memory = governor.status().peak;
    report_.memory = governor.memory_samples();
  }

  void build_one(const WheelJob& job, const Mill& mill, Progress& progress,
                 WheelResult& result) const {
    if (stop_requested()) return;
    const auto began = Clock::now();
    const auto log_file = out_.log_file(*job.wheel);
    try {
      write_file(log_file, "");
      if (result.findings.empty()) build_wheel(job, mill, out_, progress, result);
    } catch (const std::exception& error) {
      if (stop_requested()) return;  // Whatever went wrong, the stop may have caused it.
      result.findings = {to_finding(error)};
    }
    result.time = Clock::now() - began;
    result.state = has_error(result.findings) ? WheelState::kFailed : WheelState::kBuilt;
    progress.finish(result.id, result.state == WheelState::kFailed);

    spdlog::info("{} {} in {}", result.state == WheelState::kFailed ? "failed" : "built", result.id,
                 format_duration(result.time));
    for (const auto& finding : result.findings) spdlog::info("{}", to_text(finding));
    if (result.state == WheelState::kFailed) {
      out_.mark_failed(*job.wheel, result.findings.front().code);
      if (options_.fail_fast) request_stop(StopReason::kFailure);
    }
    for (const auto& finding : result.findings) {
      Descriptor::open(log_file, O_WRONLY | O_APPEND).write(to_text(finding) + "\n");
    }
  }

  void publish(const Manifest& manifest) const {
    replace_file(out_.path() / "report.json", report_to_json(report_));
    replace_file(out_.path() / "report.html", report_to_html(report_));
    IndexOptions options;
    for (const auto& [file, entry] : manifest.wheels) options.known_sha256[file] = entry.sha256;
    // Such a wheel is someone else's, and no failure of this run.
    for (const auto& left_out : write_index(out_.path(), options).findings) {
      spdlog::warn("{}", left_out.message);
    }
  }

  std::vector<std::size_t> indices_in(WheelState state) const {
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < report_.wheels.size(); ++i) {
      if (report_.wheels[i].state == state) indices.push_back(i);
    }
    return indices;
  }

  const Project& project_;
  const BuildOptions& options_;
  const fs::path cache_dir_;
  const OutputFolder out_;
  const Sandbox sandbox_;
  const RunFolder scratch_;
  std::map<std::string, Source> sources_;
  std::vector<WheelJob> jobs_;  // One for each of the report's wheels.
  RunReport report_;
};

}  // namespace

RunReport build_project(Project& project, const BuildOptions& options,
                        const ShowProgress& show_progress) {
  if (project.update_lock()) spdlog::info("wrote {}", project.lock_file().string());
  return Run(project, options).execute(show_progress);
}

}  // namespace wheelmill
