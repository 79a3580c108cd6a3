#pragma once

#include "inspect/finding.h"

namespace wheelmill {

// "error oom, warning no-ninja", to compare a whole result at a glance.
inline std::string summary(const Findings& findings) {
  Strings parts;
  for (const auto& finding : findings) {
    parts.push_back(to_string(finding.severity) + " " + finding.code);
  }
  return join(parts, ", ");
}

}  // namespace wheelmill
