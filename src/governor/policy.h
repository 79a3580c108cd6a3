#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "util/units.h"

// Who runs next, and who must make room. Pure functions: no clock, no processes.
namespace wheelmill {

using StepId = std::uint64_t;

struct Budget {
  Bytes memory = 0;  // What the steps may use together.
  int cpus = 1;
  // These concern other runs on this host that have steps to run.
  Bytes promised_elsewhere = 0;  // Of `memory`, what their steps will yet take.
  bool has_neighbours = false;   // Some of those steps are running.
  bool yields = false;  // One of them started earlier, so that is the one which always goes on.
};

struct Waiting {
  StepId id = 0;
  Bytes expected_peak = 0;
  Seconds expected_time{};
  bool alone = false;  // It was killed before, so nothing may run beside it.
  int overtaken = 0;   // How many steps have started while it waited.
};

struct Running {
  StepId id = 0;
  Bytes expected_peak = 0;
  Bytes resident = 0;
  bool alone = false;
};

// Longest first, with smaller steps filling the gaps; one step on the host is always admitted.
// Sized by the remembered peak, not by current use: cicc takes minutes to reach it.
// `waiting` is in order of arrival.
std::optional<StepId> next_to_admit(const Budget& budget, std::span<const Running> running,
                                    std::span<const Waiting> waiting);

// The youngest step, which loses the least work, once memory is nearly spent.
// `running` is in order of starting.
std::optional<StepId> next_to_evict(const Budget& budget, std::span<const Running> running);

// What to expect of a step that was ended at `reached`: it was still growing.
Bytes peak_after_eviction(Bytes expected, Bytes reached);

}  // namespace wheelmill
