#include "inspect/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "inspect/symbols.h"

namespace wheelmill {
namespace {

// 32-bit relocations reach this far, and a GitHub release takes no larger asset.
constexpr Bytes kTwoGiB = 2 * kGiB;
constexpr auto kFewerArchs = "build one wheel for each arch, or pass -Xfatbin=-compress-all";

Findings audit_sizes(const WheelContents& wheel) {
  Findings findings;
  if (wheel.size >= kTwoGiB) {
    findings.push_back({"too-large", Severity::kWarning,
                        fmt::format("the wheel is {}, and hosts such as GitHub take less than {}",
                                    format_bytes(wheel.size), format_bytes(kTwoGiB)),
                        kFewerArchs});
  }
  for (const auto& binary : wheel.binaries) {
    const auto size = total_size(binary.device_code);
    if (size < kTwoGiB / 10 * 9) continue;
    findings.push_back(
        {"fatbin-too-large", Severity::kWarning,
         fmt::format("{} has {} of device code, and a link overflows at {}: {}", binary.path,
                     format_bytes(size), format_bytes(kTwoGiB), list_sizes(binary.device_code)),
         kFewerArchs});
  }
  return findings;
}

}  // namespace

Findings audit_torch_imports(const WheelContents& wheel, const fs::path& torch_dir) {
  const auto needs_torch = [](const ElfFile& binary) {
    return std::ranges::any_of(binary.imports, is_torch_symbol);
  };
  if (std::ranges::none_of(wheel.binaries, needs_torch)) return {};

  const auto torch = read_linkage(list_folder(torch_dir / "lib"));
  auto scope = scope_of(torch);
  for (const auto& binary : wheel.binaries) scope.push_back(&binary);
  Findings findings;
  for (const auto& binary : wheel.binaries) {
    append(findings, check_torch_symbols(binary, scope, "the torch in " + torch_dir.string()));
  }
  return findings;
}

Findings audit_contents(const WheelContents& wheel, const AuditOptions& options) {
  Findings findings;
  for (const auto part : {audit_metadata, audit_label, audit_platform, audit_sizes}) {
    append(findings, part(wheel));
  }
  if (options.torch_dir) append(findings, audit_torch_imports(wheel, *options.torch_dir));
  std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
  return findings;
}

Findings audit_wheel(const fs::path& wheel, const AuditOptions& options) {
  Findings refusal;
  const auto contents = read_wheel(wheel, refusal, options.origin);
  return contents ? audit_contents(*contents, options) : refusal;
}

}  // namespace wheelmill
