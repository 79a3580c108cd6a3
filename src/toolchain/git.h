#pragma once

#include <string>

#include "util/descriptor.h"

namespace wheelmill {

// The commit that a branch, a tag or a full commit id stands for now.
std::string resolve_revision(const std::string& repository, const std::string& rev);

// Fills `folder` with that commit's files. Throws Error "download-failed".
void export_commit(const std::string& repository, const std::string& commit, bool submodules,
                   const fs::path& folder);

}  // namespace wheelmill
