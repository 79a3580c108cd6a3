#pragma once

#include <vector>

#include "plan/plan.h"
#include "util/units.h"

// What a plan will cost, from the recipes alone, so that every machine comes to the same figures.
namespace wheelmill {

// Wheels that differ in Python alone, and so share their kernels.
struct Family {
  std::vector<const PlannedWheel*> wheels;
  Seconds cpu_time{};  // From an empty cache.
};

// In an order that does not depend on the matrix's, with those that may share steps side by side.
std::vector<Family> families_of(const std::vector<const PlannedWheel*>& wheels);
std::vector<Family> families_of(const Plan& plan);

// At most: families that differ in torch alone may turn out to share steps.
Seconds cpu_time_of(const std::vector<Family>& families);

inline constexpr Bytes kCompilerSize = 1200 * kMiB;
inline constexpr Bytes kTorchSize = 1500 * kMiB;
inline constexpr Bytes kTorchDependenciesSize = 4500 * kMiB;  // Pythons share them, as hard links.

// What the wheels' managed toolchains take in the store, roughly.
Bytes store_size_of(const std::vector<const PlannedWheel*>& wheels);

std::vector<const PlannedWheel*> wheels_of(const Plan& plan);

}  // namespace wheelmill
