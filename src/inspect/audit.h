#pragma once

#include <optional>

#include "inspect/finding.h"
#include "inspect/wheel_contents.h"

namespace wheelmill {

struct AuditOptions {
  // The libraries in this `torch` package must export every torch symbol that is needed.
  std::optional<fs::path> torch_dir;
  Origin origin = Origin::kUnknown;
};

// These hold a wheel to its file name and its metadata. Errors come first. They are thread-safe.
Findings audit_wheel(const fs::path& wheel, const AuditOptions& options = {});
Findings audit_contents(const WheelContents& wheel, const AuditOptions& options = {});

// Each part of the audit has a file of its own.
Findings audit_metadata(const WheelContents& wheel);
Findings audit_label(const WheelContents& wheel);
Findings audit_archs(const WheelContents& wheel);  // audit_label includes it.
Findings audit_platform(const WheelContents& wheel);
Findings audit_torch_imports(const WheelContents& wheel, const fs::path& torch_dir);

}  // namespace wheelmill
