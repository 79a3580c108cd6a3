#include "cli/findings.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "inspect/finding_json.h"

namespace wheelmill {

int print_findings(const Findings& findings, bool as_json, const std::string& all_well) {
  if (as_json) {
    fmt::print("{}", to_pretty_text(findings_document(findings)));
  } else {
    for (const auto& finding : findings) fmt::print("{}\n", to_text(finding));
    if (!has_error(findings)) fmt::print("{}\n", all_well);
  }
  return has_error(findings) ? kExitFailed : 0;
}

}  // namespace wheelmill
