#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "util/files.h"

namespace wheelmill {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// A path at which nothing exists yet.
inline fs::path fresh_path(std::string_view name) {
  static const TempDir folder(system_temp_dir(), "wheelmill-fuzz");
  fs::remove(folder.path() / name);
  return folder.path() / name;
}

}  // namespace wheelmill
