#pragma once

#include "governor/limits.h"
#include "util/files.h"

// Compilers chase pointers through gigabytes, and so run faster on 2 MiB pages. They write the same
// bytes either way, so nothing here is part of a step's key.
namespace wheelmill {

// Whether this kernel gives huge pages only to those who ask, as Ubuntu's does. No compiler asks.
bool huge_pages_need_asking(const Machine& machine);

// Writes a small library into `folder`, and returns the variables with which a process that runs
// there asks for them.
Environment ask_for_huge_pages(const fs::path& folder);

}  // namespace wheelmill
