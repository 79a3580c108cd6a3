// Holds the binaries to the local version: archs, C++ ABI and CUDA runtime.
#include <fmt/format.h>

#include <algorithm>

#include "inspect/audit.h"
#include "inspect/platform.h"
#include "inspect/symbols.h"

namespace wheelmill {
namespace {

Finding contradiction(std::string_view claim, std::string_view fact,
                      Severity severity = Severity::kError) {
  return {"label-contradicts-binary", severity,
          fmt::format("the name says {}, but {}", claim, fact),
          "rebuild it for what the name says, or name it for what it holds"};
}

// 9.0a code keeps the promise "9.0", since it runs on the same GPU; the reverse does not hold.
bool fulfils(const DeviceTarget& target, const Arch& claimed) {
  return target.arch.same_gpu(claimed) &&
         (claimed.feature == '\0' || claimed.feature == target.arch.feature);
}

Strings missing_targets(const ArchSet& archs, const DeviceCode& code) {
  Strings missing;
  for (const auto& arch : archs) {
    const auto holds = [&](bool ptx) {
      return std::ranges::any_of(code, [&](const auto& entry) {
        return entry.first.is_ptx() == ptx && fulfils(entry.first, arch);
      });
    };
    if (!holds(false)) missing.push_back("sm_" + arch.number());
    if (arch.ptx && !holds(true)) missing.push_back("compute_" + arch.number());
  }
  return missing;
}

Findings check_archs(const WheelContents& wheel) {
  const auto& archs = wheel.claims.archs;
  if (archs.empty()) return {};
  const auto label = arch_label(archs);
  const auto code = device_code_of(wheel.binaries);
  if (code.empty()) {
    return {{.code = "no-device-code",
             .message = fmt::format("the name says {}, but no library holds GPU code", label),
             .fix = "the build probably looked for a GPU, found none and built for the CPU: set "
                    "the package's own switch, such as FORCE_CUDA=1"}};
  }

  Findings findings;
  if (const auto missing = missing_targets(archs, code); !missing.empty()) {
    findings.push_back(contradiction(label, fmt::format("the wheel has no {}; it holds {}",
                                                        join(missing, ", "), list_targets(code))));
  }
  DeviceCode other_gpus;
  DeviceCode unnamed_ptx;
  for (const auto& entry : code) {
    const auto& target = entry.first;
    const auto names_gpu = [&](const Arch& arch) { return arch.same_gpu(target.arch); };
    const auto names_ptx = [&](const Arch& arch) { return names_gpu(arch) && arch.ptx; };
    if (std::ranges::none_of(archs, names_gpu)) {
      other_gpus.insert(entry);
    } else if (target.is_ptx() && std::ranges::none_of(archs, names_ptx)) {
      unnamed_ptx.insert(entry);
    }
  }
  if (findings.empty() && !other_gpus.empty()) {
    findings.push_back(contradiction(label, "the wheel also holds " + list_targets(other_gpus)));
  }
  if (!unnamed_ptx.empty()) {
    findings.push_back(contradiction(
        label, "the wheel also holds PTX: " + list_targets(unnamed_ptx), Severity::kWarning));
  }
  return findings;
}

// Only torch's symbols count: a library may use the other ABI inside, or with libstdc++.
Findings check_abi(const WheelContents& wheel) {
  if (!wheel.claims.abi) return {};
  Findings findings;
  for (const auto& binary : wheel.binaries) {
    for (const auto& symbol : binary.imports) {
      const auto abi = is_torch_symbol(symbol) ? abi_of_symbol(symbol) : std::nullopt;
      if (!abi || abi == wheel.claims.abi) continue;
      findings.push_back(contradiction(fmt::format("the {} ABI", to_string(*wheel.claims.abi)),
                                       fmt::format("{} needs the {} spelling of {}", binary.path,
                                                   to_string(*abi), demangle(symbol))));
      break;
    }
  }
  return findings;
}

Findings check_cuda_runtime(const WheelContents& wheel) {
  if (!wheel.claims.cuda) return {};
  Findings findings;
  for (const auto& binary : wheel.binaries) {
    for (const auto& library : binary.needed) {
      const auto runtime = cuda_runtime_major(library);
      if (!runtime || runtime == wheel.claims.cuda->major()) continue;
      findings.push_back(contradiction("CUDA " + wheel.claims.cuda->str(),
                                       fmt::format("{} needs {}", binary.path, library)));
    }
  }
  return findings;
}

}  // namespace

Findings audit_label(const WheelContents& wheel) {
  Findings findings;
  for (const auto check : {check_archs, check_abi, check_cuda_runtime}) {
    append(findings, check(wheel));
  }
  return findings;
}

}  // namespace wheelmill
