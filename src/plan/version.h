#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wheelmill {

// A dotted number, as CUDA, torch, gcc and glibc have: 2.4 sorts below 2.32, and 2.9 below 2.9.0.
struct Version {
  std::vector<int> numbers;
  // What marks a development build: "a0+81ea7a4" in 2.2.0a0+81ea7a4. Empty for a release.
  std::string development;

  static std::optional<Version> parse(std::string_view text);

  int major() const { return numbers.empty() ? 0 : numbers[0]; }
  int minor() const { return numbers.size() < 2 ? 0 : numbers[1]; }
  bool has_patch() const { return numbers.size() > 2; }
  // 2.9 for 2.9.1.
  Version series() const { return {{major(), minor()}}; }
  std::string str() const;

  auto operator<=>(const Version&) const = default;
};

// These take what people type, and throw UsageError.
Version parse_cuda_version(std::string_view text);   // 12.8, 12.8.1, cu128: always major.minor
Version parse_torch_version(std::string_view text);  // 2.9, v2.9.1, 2.9.1+cu128, 2.2.0a0+81ea7a4

// "cu128".
std::string cuda_label(const Version& cuda);

}  // namespace wheelmill
