#pragma once

#include <sys/types.h>

#include <vector>

#include "util/units.h"

namespace wheelmill {

// Parents come before their children. `root` itself is left out.
std::vector<pid_t> descendants_of(pid_t root);

// Of `root` and all its descendants; 0 for a process that has gone.
Bytes resident_memory_of_tree(pid_t root);

void kill_descendants(pid_t root);

}  // namespace wheelmill
