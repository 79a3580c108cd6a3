#include "util/units.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <optional>

#include "util/error.h"
#include "util/text.h"

namespace wheelmill {
namespace {

std::optional<double> consume_positive_number(std::string_view& text) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc() || !(value >= 0 && value < 1e15)) return std::nullopt;
  text = trim({end, text.end()});
  return value;
}

}  // namespace

Bytes parse_bytes(std::string_view text) {
  const auto lower = to_lower(trim(text));
  std::string_view unit = lower;
  const auto number = consume_positive_number(unit);
  if (unit.size() > 1 && !consume_suffix(unit, "ib")) consume_suffix(unit, "b");
  const auto power =
      unit.size() == 1 ? std::string_view("bkmgt").find(unit) : std::string_view::npos;
  if (number && power != std::string_view::npos) {
    const double bytes = *number * std::pow(1024.0, static_cast<double>(power));
    if (bytes < 1e18) return static_cast<Bytes>(bytes);
  }
  throw UsageError(fmt::format("\"{}\" is not a size", text),
                   "give a number and a unit, as in 48G or 512M");
}

Seconds parse_duration(std::string_view text) {
  const auto lower = to_lower(trim(text));
  std::string_view rest = lower;
  double total = 0;
  do {
    const auto number = consume_positive_number(rest);
    const int scale = consume_prefix(rest, "s")   ? 1
                      : consume_prefix(rest, "m") ? 60
                      : consume_prefix(rest, "h") ? 3600
                      : consume_prefix(rest, "d") ? 86400
                                                  : 0;
    if (!number || scale == 0) {
      throw UsageError(fmt::format("\"{}\" is not a duration", text),
                       "give a number and a unit, as in 90s, 5h or 1h30m");
    }
    total += *number * scale;
    rest = trim(rest);
  } while (!rest.empty());
  return Seconds(total);
}

std::string format_bytes(Bytes bytes) {
  const auto in = [bytes](Bytes unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (bytes >= kGiB) return fmt::format("{:.1f} GiB", in(kGiB));
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", in(kMiB));
  if (bytes >= kKiB) return fmt::format("{:.1f} KiB", in(kKiB));
  return fmt::format("{} B", bytes);
}

std::string format_duration(Seconds duration) {
  const auto seconds = std::lround(duration.count());
  if (seconds >= 3600) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  if (seconds >= 60) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{:.1f}s", duration.count());
}

}  // namespace wheelmill
