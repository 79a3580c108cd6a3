#include "inspect/dist_info.h"

#include <algorithm>

#include "plan/version.h"
#include "plan/wheel_name.h"

namespace wheelmill {
namespace {

std::string_view take_line(std::string_view& text) {
  auto line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  consume_suffix(line, "\r");
  return line;
}

// From the right, because only the path, which comes first, can hold a comma.
std::string take_last_field(std::string_view& row) {
  const auto comma = row.rfind(',');
  if (comma == std::string_view::npos) return {};
  const std::string field(row.substr(comma + 1));
  row = row.substr(0, comma);
  return replace_all(field, "\"", "");
}

std::string unquote(std::string_view field) {
  const bool quoted = consume_prefix(field, "\"") && consume_suffix(field, "\"");
  return quoted ? replace_all(field, "\"\"", "\"") : std::string(field);
}

// Installers ignore letter case, separators, leading zeros and a release's trailing zeros.
Strings comparable(std::string_view version) {
  const auto lower = to_lower(version);
  const auto plus = std::min(lower.find('+'), lower.size());
  auto release = lower.substr(0, plus);
  if (auto parsed = Version::parse(release)) {
    while (parsed->numbers.size() > 1 && parsed->numbers.back() == 0) parsed->numbers.pop_back();
    release = parsed->str();
  }
  Strings parts = {join(split(release, "-_"), "")};
  for (const auto& segment : split(lower.substr(plus), "+-_.")) {
    const auto number = parse_integer(segment);
    parts.push_back(number ? std::to_string(*number) : segment);
  }
  return parts;
}

}  // namespace

bool same_version(std::string_view a, std::string_view b) { return comparable(a) == comparable(b); }

Strings header_values(std::string_view text, std::string_view key) {
  const auto prefix = to_lower(key) + ":";
  Strings values;
  for (auto line = take_line(text); !line.empty(); line = take_line(text)) {
    if (to_lower(line.substr(0, prefix.size())) == prefix) {
      values.emplace_back(trim(line.substr(prefix.size())));
    }
  }
  return values;
}

std::string header_value(std::string_view text, std::string_view key) {
  const auto values = header_values(text, key);
  return values.empty() ? "" : values.front();
}

std::map<std::string, std::string> required_distributions(std::string_view metadata) {
  std::map<std::string, std::string> required;
  for (auto line : header_values(metadata, "Requires-Dist")) {
    std::erase_if(line, [](char c) { return c == ' ' || c == '(' || c == ')'; });
    if (contains(line, "extra==")) continue;
    line = line.substr(0, line.find(';'));
    const auto name = line.substr(0, line.find_first_of("[<>=!~@"));
    required[normalize_distribution(name, '-')] +=
        line.substr(std::min(line.find_first_of("<>=!~"), line.size()));
  }
  return required;
}

std::optional<std::string> pinned_torch_series(std::string_view metadata) {
  const auto specifier = required_distributions(metadata)["torch"];
  std::string_view pin = specifier;
  if (!consume_prefix(pin, "==")) return std::nullopt;
  consume_suffix(pin, ".*");
  const auto version = Version::parse(pin);
  if (!version || version->numbers.size() < 2) return std::nullopt;
  return version->series().str();
}

std::map<std::string, RecordEntry> parse_record(std::string_view text) {
  std::map<std::string, RecordEntry> record;
  while (!text.empty()) {
    auto row = take_line(text);
    if (row.empty()) continue;
    auto size = take_last_field(row);
    auto hash = take_last_field(row);
    record[unquote(row)] = {std::move(hash), std::move(size)};
  }
  return record;
}

}  // namespace wheelmill
