#pragma once

#include "inspect/finding.h"
#include "util/json.h"

namespace wheelmill {

Json finding_to_json(const Finding& finding);

// {format, findings}: the output of audit, doctor and explain, to which each adds its own fields.
Json findings_document(const Findings& findings);

}  // namespace wheelmill
