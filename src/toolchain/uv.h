#pragma once

#include <optional>

#include "toolchain/lock.h"
#include "toolchain/store.h"
#include "util/process.h"

namespace wheelmill {

// `uv pip ARGUMENTS`, using pip's mirror where uv has not been given one of its own.
Command uv_pip(const Strings& arguments);

// `uv pip ARGUMENTS FILE`, where the file lists `requirements`, and uv's cache is in the store.
// `settings` is a uv.toml that applies on top of the user's own.
ProcessResult run_uv_on(const Strings& requirements, Strings arguments, const Store& store,
                        const std::string& settings = "");

// The arguments that make uv choose wheels for any Linux machine with that interpreter's Python.
Strings for_interpreter(const fs::path& interpreter);

// From `uv pip compile --format pylock.toml`: one wheel of each package, by its name.
std::map<std::string, PinnedFile> wheels_in_pylock(const std::string& pylock);

// From PIP_INDEX_URL or pip's configuration files; unset if uv's own settings name an index.
std::optional<std::string> mirror_from_pip_settings(const Environment& environment);

}  // namespace wheelmill
