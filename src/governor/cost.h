#pragma once

#include "util/units.h"

namespace wheelmill {

// A step's memory over time: it grows evenly to its peak, and stays there until the step ends.
struct Cost {
  Bytes peak = 0;
  Seconds time{};
  Seconds rise{};  // Until the peak. Zero, the cautious value, where that is not known.
};

// The cost of that shape which has a measured step's peak, time and mean memory.
Cost fit_cost(Bytes peak, Bytes mean, Seconds time);

// What to expect of a step that was ended part way: if it had passed its peak, it was still
// growing.
Cost cost_after_eviction(const Cost& expected, Bytes reached, Seconds elapsed);

}  // namespace wheelmill
