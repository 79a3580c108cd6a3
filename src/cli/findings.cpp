#include "cli/findings.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "inspect/finding_json.h"

namespace wheelmill {

int print_text(const Findings& findings) {
  for (const auto& finding : findings) fmt::print("{}\n", to_text(finding));
  return has_error(findings) ? kExitFailed : 0;
}

int print_json(const Findings& findings, const Json& fields) {
  auto document = findings_document(findings);
  document.update(fields);
  fmt::print("{}", to_pretty_text(document));
  return has_error(findings) ? kExitFailed : 0;
}

int print_findings(const Findings& findings, bool as_json, const std::string& all_well) {
  if (as_json) return print_json(findings);
  const int status = print_text(findings);
  if (status == 0) fmt::print("{}\n", all_well);
  return status;
}

}  // namespace wheelmill
