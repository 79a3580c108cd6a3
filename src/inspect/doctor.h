#pragma once

#include "inspect/finding.h"
#include "inspect/runtime.h"

namespace wheelmill {

struct Diagnosis {
  Findings loading;  // Installing it, and importing it after torch.
  Findings launching;
  DeviceCode device_code;

  Findings findings() const;
};

// Will the wheel work there? Runs none of its code.
Diagnosis diagnose_wheel(const fs::path& wheel, const Runtime& runtime);

// Does its torch import, and are its GPUs known?
Findings check_runtime(const Runtime& runtime);

// The parts of a diagnosis, which touch no file but the bundled data.

// Would an installer take a wheel of this name?
Findings check_tags(const WheelName& name, const Runtime& runtime);
// Warns if the wheel was built for another torch or CUDA than the one installed.
Findings check_claims(const NameClaims& claims, const Runtime& runtime);
// Resolves every library, symbol version and symbol. `dependencies` is from find_dependencies.
Findings check_linking(const WheelContents& wheel, const Runtime& runtime,
                       const ElfFiles& dependencies);
// Is there code for each GPU, and can the driver take it?
Findings check_launching(const WheelContents& wheel, const Runtime& runtime);
// Can the driver run programs of this CUDA version? `subject` is what was built with it.
Findings check_driver(const std::string& subject, const Version& cuda, const Runtime& runtime);

}  // namespace wheelmill
