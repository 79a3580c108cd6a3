#pragma once

#include <map>
#include <string>

#include "publish/index.h"

namespace wheelmill {

// Contents, by path from the folder of wheels.
using Pages = std::map<std::string, std::string>;

// Every file of the index. Equal wheels give equal bytes, in any folder.
Pages render_index(const std::map<std::string, IndexedWheels>& variants,
                   const IndexOptions& options);

}  // namespace wheelmill
