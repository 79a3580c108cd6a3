#include "inspect/explain.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands.h"
#include "cli/findings.h"
#include "util/error.h"

namespace wheelmill {
namespace {

std::string read_log(const std::optional<std::string>& file) {
  constexpr auto kFix = "name a log, or pipe one in: pip install . 2>&1 | wheelmill explain";
  if (!file && isatty(STDIN_FILENO) != 0) throw UsageError("there is no log to explain", kFix);
  if (file && file != "-") {
    require_file(*file, kFix);
    return read_file(*file);
  }
  // A pipe may never end, and there is nothing to wind down.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  std::string log;
  Descriptor(dup(STDIN_FILENO), "standard input").read_to_end([&](auto bytes) { log += bytes; });
  return log;
}

}  // namespace

Action declare_explain(const Flags& flags) {
  const auto file = std::make_shared<std::optional<std::string>>();
  const auto json = std::make_shared<bool>();
  flags.optional("LOG", *file,
                 "The output of a failed build, install or import; by default, stdin");
  flags.flag("--json", *json, "Print JSON");
  return [file, json] {
    return print_findings(
        explain_log(decode_text(read_log(*file))), *json,
        "no known cause of failure is in this log. Read its first error, not its last; if it just "
        "ends, something outside stopped the build, often for memory");
  };
}

}  // namespace wheelmill
