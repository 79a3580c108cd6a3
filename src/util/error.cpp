#include "util/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace wheelmill {

void throw_errno(std::string_view action, std::string_view subject) {
  const int number = errno;
  const auto message =
      fmt::format("cannot {} {}: {}", action, subject, std::generic_category().message(number));
  if (number == ENOSPC || number == EDQUOT) {
    throw Error(message, "free some space there, then run the same command again", "disk-full");
  }
  throw Error(message);
}

std::string describe(const std::exception& error) {
  const auto* explained = dynamic_cast<const Error*>(&error);
  if (explained == nullptr || explained->fix().empty()) return error.what();
  return fmt::format("{}\n  fix: {}", error.what(), explained->fix());
}

}  // namespace wheelmill
