#pragma once

#include "compile/step.h"
#include "util/process.h"

// The launcher's side of the requests that CompileServer describes.
namespace wheelmill {

// `inputs` and `outputs` are the files here that stand for the pipeline's own.
StepOutcome request_pipeline(const fs::path& socket, const Pipeline& pipeline, const Paths& inputs,
                             const Paths& outputs);

// Runs the command when the governor has room for it. Only one call may be under way, since the
// governor takes all of this process's children for the job. Throws Error if it can never fit.
ProcessResult run_throttled(const fs::path& socket, const LocalJob& job, const Command& command);

void tell(const fs::path& socket, Fact fact, const std::string& value);

}  // namespace wheelmill
