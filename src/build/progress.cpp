#include "build/progress.h"

namespace wheelmill {

std::optional<Seconds> BuildStatus::time_left() const {
  constexpr double kEnoughToGoBy = 0.05;
  double done = wheels_done;
  for (const auto& [id, wheel] : active) {
    done += wheel.files == 0 ? 0 : static_cast<double>(wheel.files_done) / wheel.files;
  }
  if (done < kEnoughToGoBy || done >= wheels) return std::nullopt;
  return elapsed * (wheels - done) / done;
}

Progress::Progress(int wheels, const Governor& governor, const StepLog& steps, Bytes memory_limit)
    : governor_(governor), steps_(steps), status_{.wheels = wheels, .memory_limit = memory_limit} {}

void Progress::set(const std::string& wheel, WheelProgress progress) {
  const std::lock_guard lock(mutex_);
  status_.active[wheel] = std::move(progress);
}

void Progress::finish(const std::string& wheel, bool failed) {
  const std::lock_guard lock(mutex_);
  status_.active.erase(wheel);
  ++status_.wheels_done;
  status_.wheels_failed += failed ? 1 : 0;
}

BuildStatus Progress::status() const {
  const std::lock_guard lock(mutex_);
  auto status = status_;
  status.steps = steps_.counts();
  status.governor = governor_.status();
  status.elapsed = Clock::now() - began_;
  return status;
}

}  // namespace wheelmill
