#pragma once

#include <optional>
#include <string_view>

#include "util/units.h"

namespace wheelmill {

// When to stop, so as to have wound down before the Slurm job that we run in is ended. Empty
// outside a job, or in one with no time limit.
std::optional<Seconds> slurm_deadline();

// As squeue prints it: "MM:SS", "H:MM:SS" or "D-HH:MM:SS". Empty for "UNLIMITED" and the like.
std::optional<Seconds> parse_slurm_time(std::string_view text);

}  // namespace wheelmill
