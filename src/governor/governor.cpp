#include "governor/governor.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "util/error.h"
#include "util/process_tree.h"
#include "util/stop.h"

namespace wheelmill {
namespace {

constexpr std::chrono::milliseconds kTick{50};
constexpr std::size_t kMaxSamples = 2000;

}  // namespace

Governor::Governor(Machine machine, Limits limits, fs::path history_file)
    : machine_(std::move(machine)), limits_(std::move(limits)), history_(std::move(history_file)) {
  sample();
  monitor_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(kTick);
      sample();
    }
  });
}

Governor::~Governor() {
  try {
    history_.save();
  } catch (const Error& error) {
    spdlog::warn("the steps' memory use will not be remembered: {}", error.what());
  }
}

JobRun Governor::run(const JobName& job, const std::function<Attempt(const Watch&)>& attempt) {
  Waiting step;
  {
    const std::lock_guard lock(mutex_);
    const auto cost = history_.expect(job);
    step = {.id = next_id_++, .expected_peak = cost.peak, .expected_time = cost.time};
  }
  const auto watch = [&](pid_t root) {
    const std::lock_guard lock(mutex_);
    watched_.at(step.id).root = root;
  };

  for (int retries = 0;; ++retries) {
    wait_for_turn(step);
    const auto start = Clock::now();
    Attempt result;
    try {
      result = attempt(watch);
    } catch (...) {
      finish(step.id);
      throw;
    }
    const auto watched = finish(step.id);
    const auto peak = std::max(result.peak, watched.peak);

    if (result.ok) {
      const std::lock_guard lock(mutex_);
      history_.record(job, {peak, Clock::now() - start});
    }
    if (result.ok || !(result.killed || watched.evicted)) return {start, peak, retries};
    if (watched.evicted ? !watched.had_company : step.alone) {
      throw Error(fmt::format("{} on {} ran out of memory even alone: it needs more than {}, and "
                              "the limit is {} ({})",
                              job.tool, job.subject, format_bytes(peak),
                              format_bytes(limits_.memory), limits_.memory_source),
                  "give the build more memory, or split that source file", "oom");
    }
    spdlog::debug("{} on {} was ended at {}, and will run again", job.tool, job.subject,
                  format_bytes(peak));
    step.expected_peak = peak_after_eviction(step.expected_peak, peak);
    // Someone else's kill means that our picture of the machine is wrong.
    step.alone = step.alone || !watched.evicted;
  }
}

void Governor::wait_for_turn(const Waiting& step) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(step);
  admit();
  changed_.wait(lock, [&] { return watched_.contains(step.id) || stop_requested(); });
  if (watched_.contains(step.id)) return;
  std::erase_if(waiting_, [&](const Waiting& other) { return other.id == step.id; });
  throw Stopped();
}

Governor::Watched Governor::finish(StepId id) {
  const std::lock_guard lock(mutex_);
  const auto watched = watched_.extract(id).mapped();
  std::erase_if(running_, [&](const Running& step) { return step.id == id; });
  admit();
  return watched;
}

void Governor::admit() {
  bool admitted = false;
  while (const auto id = next_to_admit(budget_, running_, waiting_)) {
    const auto step = std::ranges::find(waiting_, *id, &Waiting::id);
    running_.push_back({.id = *id, .expected_peak = step->expected_peak, .alone = step->alone});
    watched_[*id] = {};
    waiting_.erase(step);
    for (auto& other : waiting_) ++other.overtaken;
    admitted = true;
  }
  if (admitted || stop_requested()) changed_.notify_all();
}

void Governor::sample() {
  const std::lock_guard lock(mutex_);
  Bytes in_steps = 0;
  bool is_evicting = false;
  for (auto& step : running_) {
    auto& watched = watched_.at(step.id);
    step.resident = watched.root > 0 ? resident_memory_of_tree(watched.root) : 0;
    watched.peak = std::max(watched.peak, step.resident);
    in_steps += step.resident;
    if (watched.evicted) kill_descendants(watched.root);  // It may have had none yet, last time.
    is_evicting = is_evicting || watched.evicted;
  }
  const Bytes total = std::max(in_steps, resident_memory_of_tree(::getpid()));
  note_sample(total);

  // Other programs' memory shrinks the budget as they take it.
  const Bytes ceiling = std::min(limits_.memory, total + free_memory(machine_));
  budget_ = {.memory = ceiling - (total - in_steps), .cpus = limits_.cpus};

  // One at a time: the last victim's memory may be all that was needed.
  if (const auto id = is_evicting ? std::nullopt : next_to_evict(budget_, running_)) {
    auto& victim = watched_.at(*id);
    victim.evicted = true;
    victim.had_company = running_.size() > 1;
    kill_descendants(victim.root);
  }
  admit();
}

void Governor::note_sample(Bytes resident) {
  status_.resident = resident;
  status_.peak = std::max(status_.peak, resident);
  const Seconds now = Clock::now() - started_;
  if (samples_.empty() || now - samples_.back().time >= sample_interval_) samples_.push_back({now});
  samples_.back().resident = std::max(samples_.back().resident, resident);

  if (samples_.size() < kMaxSamples) return;
  for (std::size_t i = 0; i < kMaxSamples / 2; ++i) {
    samples_[i] = {samples_[2 * i].time,
                   std::max(samples_[2 * i].resident, samples_[2 * i + 1].resident)};
  }
  samples_.resize(kMaxSamples / 2);
  sample_interval_ *= 2;
}

GovernorStatus Governor::status() const {
  const std::lock_guard lock(mutex_);
  auto status = status_;
  status.running = static_cast<int>(running_.size());
  status.waiting = static_cast<int>(waiting_.size());
  return status;
}

std::vector<MemorySample> Governor::memory_samples() const {
  const std::lock_guard lock(mutex_);
  return samples_;
}

}  // namespace wheelmill
