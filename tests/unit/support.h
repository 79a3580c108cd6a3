#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <functional>
#include <string>

#include "util/error.h"
#include "util/files.h"
#include "util/text.h"

namespace wheelmill {

using Catch::Matchers::ContainsSubstring;

inline const fs::path kSourceDir = WHEELMILL_SOURCE_DIR;

// The error as the user would read it, fix included.
template <class Expected = Error>
std::string error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    return describe(error);
  }
  FAIL("no error was thrown");
  return {};
}

class Scratch : public TempDir {
 public:
  Scratch() : TempDir(system_temp_dir(), "wheelmill-test") {}

  fs::path write(const fs::path& name, std::string_view content) const {
    write_file(path() / name, content);
    return path() / name;
  }
};

}  // namespace wheelmill
