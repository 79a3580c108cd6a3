#include "util/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace wheelmill {
namespace {

Error system_error(const std::string& message, int number) {
  if (number != ENOSPC && number != EDQUOT) return Error(message);
  return Error(message, "free some space there, then run the same command again", "disk-full");
}

}  // namespace

void throw_errno(std::string_view action, std::string_view subject) {
  const int number = errno;
  throw system_error(
      fmt::format("cannot {} {}: {}", action, subject, std::generic_category().message(number)),
      number);
}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  const auto* from_system = dynamic_cast<const std::system_error*>(&exception);
  return system_error(exception.what(), from_system == nullptr ? 0 : from_system->code().value());
}

std::string describe(const std::exception& exception) {
  const auto error = as_error(exception);
  return error.fix().empty() ? error.what()
                             : fmt::format("{}\n  fix: {}", error.what(), error.fix());
}

}  // namespace wheelmill
