#pragma once

#include "inspect/finding.h"
#include "util/files.h"

namespace wheelmill {

// Are the folder's wheels and SHA256SUMS what its manifest says? Throws UsageError if it has none.
Findings verify_folder(const fs::path& folder);

// Are the wheels in `rebuilt` the same as those in `folder`? Says where any two differ.
Findings compare_with_rebuild(const fs::path& folder, const fs::path& rebuilt);

}  // namespace wheelmill
