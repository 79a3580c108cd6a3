#include "governor/policy.h"

#include <algorithm>

namespace wheelmill {
namespace {

// The gap between the two absorbs small misjudgements; the rest, growth between two samples.
constexpr int kAdmitBelowPercent = 88;
constexpr int kEvictAbovePercent = 94;
// After so many rounds of all CPUs, a waiting step is next, and room is kept for it.
constexpr int kPatienceInRounds = 16;

}  // namespace

std::optional<StepId> next_to_admit(const Budget& budget, std::span<const Running> running,
                                    std::span<const Waiting> waiting) {
  if (waiting.empty() || std::ssize(running) >= budget.cpus ||
      std::ranges::any_of(running, &Running::alone)) {
    return std::nullopt;
  }
  Bytes room = budget.memory / 100 * kAdmitBelowPercent - budget.promised_elsewhere;
  for (const auto& step : running) room -= std::max(step.expected_peak, step.resident);
  const auto fits = [&](const Waiting& step) {
    const bool has_room = step.expected_peak <= room;
    return running.empty() ? has_room || !budget.yields : has_room && !step.alone;
  };

  const auto& oldest = waiting.front();
  if (oldest.overtaken >= kPatienceInRounds * budget.cpus) {
    return fits(oldest) ? std::optional(oldest.id) : std::nullopt;
  }

  const Waiting* longest = nullptr;
  for (const auto& step : waiting) {
    if (fits(step) && (longest == nullptr || step.expected_time > longest->expected_time)) {
      longest = &step;
    }
  }
  return longest == nullptr ? std::nullopt : std::optional(longest->id);
}

std::optional<StepId> next_to_evict(const Budget& budget, std::span<const Running> running) {
  Bytes resident = 0;
  for (const auto& step : running) resident += step.resident;
  if (running.empty() || resident <= budget.memory / 100 * kEvictAbovePercent) return std::nullopt;
  return running.back().id;
}

Bytes peak_after_eviction(Bytes expected, Bytes reached) {
  return std::max(expected, reached + reached / 2);
}

}  // namespace wheelmill
