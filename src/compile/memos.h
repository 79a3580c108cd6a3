#pragma once

#include <string>

#include "cache/step_cache.h"
#include "compile/claims.h"

// A memo is preprocessed text, with the footprint by which another cell can tell whether it holds
// there too. Unlike a step's result it is a cell's own word, which the driver cannot check.
namespace wheelmill {

class Channel;

struct MemoScope {
  // Each question has one memo here, so the memos of edited sources do not pile up.
  std::string shelf;
  // Stands for all the code that a cell can run. A memo goes only to cells with the same author,
  // so that a build script gains no power over a wheel that it does not build anyway.
  std::string author;
};

// The driver's side of a MemoRequest. `folder` is empty, and out of the cell's reach.
void serve_memo(const Channel& channel, const std::string& question, const MemoScope& scope,
                const StepCache& cache, Claims& claims, const fs::path& folder);

}  // namespace wheelmill
