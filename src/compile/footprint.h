#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "compile/path_map.h"

// Tells, without running the preprocessor, whether it would write the same text here as it did in
// another cell: it would if each of its searches ends at the same place, with the same bytes.
namespace wheelmill {

// Without this, gcc opens a system header by its real path, which hides where it was sought.
inline constexpr const char* kKeepPaths = "-fno-canonical-system-headers";

// What one run of the preprocessor asked of the file system.
struct Footprint {
  std::set<std::string> paths;  // All that it tried, found or not. Absolute ones are canonical.
  std::set<std::string> names;  // What it may have sought along its search path: "bits/types.h".
  bool depends_on_cwd = false;
};

// Where a preprocessor runs.
struct Surroundings {
  Strings search_path;
  PathMap paths;
  fs::path cwd;
};

// What a footprint meets in some surroundings.
struct Answers {
  std::string digest;           // Equal digests stand for equal text.
  std::set<std::string> files;  // The real paths of those that exist.
};

// Reads the output of `gcc -E -v`. Empty if quoted includes have folders of their own.
std::optional<Strings> parse_search_path(std::string_view output);

// `trace` is what preload/trace_opens.cpp wrote. Empty if a file that was read has since gone.
std::optional<Footprint> footprint_of(std::string_view trace, const Surroundings& here);

// Empty if the files do not decide the text, as when one asks for the time; or if gcc would find
// other headers than it does with kKeepPaths.
std::optional<Answers> retrace(const Footprint& footprint, const Surroundings& here);

bool asks_for_the_time(std::string_view source);
bool has_changed_since(const std::string& file, std::chrono::system_clock::time_point moment);

}  // namespace wheelmill
