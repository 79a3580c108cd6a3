#include "plan/version.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "util/error.h"
#include "util/text.h"

namespace wheelmill {
namespace {

bool is_development_suffix(std::string_view text) {
  const bool starts_well = text.starts_with('a') || text.starts_with('b') ||
                           text.starts_with("rc") || text.starts_with(".dev") ||
                           text.starts_with(".post") || text.starts_with('+');
  return starts_well &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.+") == std::string_view::npos;
}

}  // namespace

std::optional<Version> Version::parse(std::string_view text) {
  constexpr std::size_t kMaxDigits = 9;
  Version version;
  while (true) {
    const auto digits = std::min(text.find_first_not_of("0123456789"), text.size());
    if (digits == 0 || digits > kMaxDigits) return std::nullopt;
    version.numbers.push_back(static_cast<int>(*parse_integer(text.substr(0, digits))));
    text.remove_prefix(digits);
    if (text.empty()) return version;
    if (is_development_suffix(text)) {
      version.development = text;
      return version;
    }
    if (!consume_prefix(text, ".")) return std::nullopt;
  }
}

std::string Version::str() const {
  return fmt::format("{}{}", fmt::join(numbers, "."), development);
}

Version parse_cuda_version(std::string_view text) {
  const auto lower = to_lower(trim(text));
  std::string_view rest = lower;
  for (const auto* prefix : {"cuda", "cu", "v"}) consume_prefix(rest, prefix);
  if (const auto version = Version::parse(trim(rest)); version && version->development.empty()) {
    if (version->numbers.size() > 1) return version->series();
    if (version->major() >= 100) return {{version->major() / 10, version->major() % 10}};
  }
  throw UsageError(fmt::format("\"{}\" is not a CUDA version", text),
                   "give the major and minor version, as in \"12.8\"");
}

Version parse_torch_version(std::string_view text) {
  const auto lower = to_lower(trim(text));
  std::string_view rest = lower;
  for (const auto* prefix : {"torch", "==", "v"}) consume_prefix(rest, prefix);
  consume_suffix(rest, ".*");
  // These say which build it is, not which version.
  rest = rest.substr(0, std::min(rest.find("+cu"), rest.find("+cpu")));
  const auto version = Version::parse(trim(rest));
  if (!version || version->numbers.size() < 2 || version->numbers.size() > 3) {
    throw UsageError(fmt::format("\"{}\" is not a torch version", text),
                     R"(write a release such as "2.9.1", or "2.9" for its newest patch release)");
  }
  return *version;
}

std::string cuda_label(const Version& cuda) {
  return fmt::format("cu{}{}", cuda.major(), cuda.minor());
}

}  // namespace wheelmill
