#pragma once

#include "plan/arch.h"
#include "plan/version.h"

// What nvidia-smi says of this machine. Empty where it has no GPU.
namespace wheelmill {

ArchSet host_gpu_archs();
std::optional<Version> host_driver();

}  // namespace wheelmill
