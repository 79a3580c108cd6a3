#pragma once

#include <optional>

#include "util/process.h"

namespace wheelmill {

// `uv pip ARGUMENTS`, using pip's mirror where uv has not been given one of its own.
Command uv_pip(const Strings& arguments);

// From PIP_INDEX_URL or pip's configuration files; unset if uv's own settings name an index.
std::optional<std::string> mirror_from_pip_settings(const Environment& environment);

}  // namespace wheelmill
