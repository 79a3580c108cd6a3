#pragma once

#include "plan/cell.h"
#include "util/json.h"

// A cell's fields, as plans, manifests and reports all spell them.
namespace wheelmill {

Json cell_to_json(const Cell& cell);
Cell cell_from_json(const Json& json);

}  // namespace wheelmill
