#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/python.h"
#include "plan/recipe.h"
#include "plan/variant.h"

namespace wheelmill {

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
};

// An [[include]] or [[exclude]] entry.
struct Selector {
  Strings recipes;
  Axes axes;
};

enum class TorchSource { kAny, kPypi };

struct Matrix {
  std::optional<fs::path> file;  // Unset where the target was a recipe.
  std::vector<Recipe> recipes;
  Axes axes;  // With no cuda, each torch takes its build on PyPI; with no abi, its own.
  std::vector<Selector> includes;
  std::vector<Selector> excludes;
  Paths compat_files;
  TorchSource torch_source = TorchSource::kAny;
  Naming naming = Naming::kWheelmill;
  std::string platform = "manylinux_2_28";
  std::string build_number;
  std::string local_suffix;
};

// A command's TARGET: a matrix file, a recipe file, a folder with a recipe.toml, or a bundled name.
Matrix load_target(const std::string& target);

}  // namespace wheelmill
