#include "inspect/finding_json.h"

namespace wheelmill {

Json finding_to_json(const Finding& finding) {
  return {{"code", finding.code},
          {"severity", to_string(finding.severity)},
          {"message", finding.message},
          {"fix", finding.fix}};
}

Json findings_document(const Findings& findings) {
  Json document = {{"format", 1}, {"findings", Json::array()}};
  for (const auto& finding : findings) document["findings"].push_back(finding_to_json(finding));
  return document;
}

}  // namespace wheelmill
