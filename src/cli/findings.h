#pragma once

#include "inspect/finding.h"

namespace wheelmill {

// Prints them to stdout, then `all_well` if none is an error, and returns the exit status.
int print_findings(const Findings& findings, bool as_json, const std::string& all_well);

}  // namespace wheelmill
