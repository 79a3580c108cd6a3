#include "governor/cost.h"

#include <algorithm>

namespace wheelmill {

Cost fit_cost(Bytes peak, Bytes mean, Seconds time) {
  if (peak <= 0) return {.time = time};
  const double unused = static_cast<double>(peak - mean) / static_cast<double>(peak);
  return {peak, time, time * std::clamp(2 * unused, 0.0, 1.0)};
}

Cost cost_after_eviction(const Cost& expected, Bytes reached, Seconds elapsed) {
  if (reached <= expected.peak) return expected;
  const Seconds rise = elapsed * 1.5;
  return {reached + reached / 2, std::max(expected.time, rise), rise};
}

}  // namespace wheelmill
