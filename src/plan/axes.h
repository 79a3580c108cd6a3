#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/cell.h"

namespace wheelmill {

class Value;

enum class Axis { kCuda, kTorch, kPython, kAbi, kArch };

// The key in a matrix file, and the flag.
std::string to_string(Axis axis);

// Values for the five axes. An axis may be empty: what that means is up to the holder.
struct Axes {
  std::vector<Version> cuda;
  std::vector<Version> torch;
  std::vector<Python> python;
  std::vector<Abi> abi;
  std::vector<ArchSet> arch;
  // Where each axis was set, for errors: "file:line", or a flag.
  std::map<Axis, std::string> places;

  // Takes every axis that `other` sets.
  void override_with(const Axes& other);
  // Whether the cell has one of the values of every axis that is set.
  bool admit(const Cell& cell) const;
};

// Reads the axes among a table's keys. Throws UsageError.
Axes read_axes(const Value& table);
ArchSet read_arch_set(const Value& value);
Strings with_axis_keys(Strings keys);

}  // namespace wheelmill
