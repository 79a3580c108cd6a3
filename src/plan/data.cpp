#include "plan/data.h"

#include "plan/configured.h"
#include "util/environment.h"

namespace wheelmill {

fs::path data_dir() {
  return lookup(inherited_environment(), "WHEELMILL_DATA_DIR").value_or(kConfiguredDataDir);
}

std::string_view program_version() { return kConfiguredVersion; }

}  // namespace wheelmill
