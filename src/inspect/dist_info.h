#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "util/text.h"

namespace wheelmill {

// As installers compare them.
bool same_version(std::string_view a, std::string_view b);

// The values of a header in METADATA or WHEEL.
Strings header_values(std::string_view text, std::string_view key);
// The first of them, or "".
std::string header_value(std::string_view text, std::string_view key);

// The distributions that METADATA always requires, by their names as in an index, each with its
// version specifier: {"torch", "==2.9.*"}. Those of extras are left out.
std::map<std::string, std::string> required_distributions(std::string_view metadata);

// "2.9" if METADATA requires torch==2.9.* or torch==2.9.1.
std::optional<std::string> pinned_torch_series(std::string_view metadata);

struct RecordEntry {
  std::string hash;  // "sha256=…"
  std::string size;
};

// RECORD's rows, by path.
std::map<std::string, RecordEntry> parse_record(std::string_view text);

}  // namespace wheelmill
