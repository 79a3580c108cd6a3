#include "inspect/audit.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/findings.h"
#include "inspect/finding_json.h"
#include "inspect/reach.h"
#include "inspect/wheel_summary.h"
#include "toolchain/host_python.h"

namespace wheelmill {
namespace {

struct AuditRequest {
  Strings files;
  Strings environments;
  bool json = false;
};

using Torches = std::vector<Torch>;

struct AuditedWheel {
  std::optional<WheelContents> contents;
  Findings findings;
  Strings links_to;  // the versions of those torches that export all that it needs
};

AuditedWheel audit(const fs::path& file, const Torches& torches) {
  AuditedWheel wheel;
  wheel.contents = read_wheel(file, wheel.findings);
  if (!wheel.contents) return wheel;
  wheel.findings = audit_contents(*wheel.contents);
  for (const auto& torch : torches) {
    const auto missing = audit_torch_imports(*wheel.contents, torch.dir);
    if (missing.empty()) wheel.links_to.push_back(torch.version.str());
    append(wheel.findings, missing);
  }
  return wheel;
}

Json reach_to_json(const Reach& reach) {
  const auto range = [](bool is_any, bool is_one, const std::string& floor) {
    return is_any ? "any" : is_one ? "one" : ">=" + floor;
  };
  return {{"torch", range(reach.torch.kind == TorchClaim::Kind::kAny, !reach.torch.spans_releases(),
                          reach.torch.version.str())},
          {"python", range(reach.python == PythonAbi::kNone, reach.python == PythonAbi::kCpython,
                           reach.oldest_python.str())}};
}

int audit_as_text(const Strings& files, const Torches& torches) {
  int status = 0;
  for (const auto& file : files) {
    const auto [contents, findings, links_to] = audit(file, torches);
    if (&file != &files.front()) fmt::print("\n");
    if (contents) fmt::print("{}", summary_text(*contents));
    if (contents && !contents->binaries.empty()) {
      const auto reach = reach_of(contents->binaries);
      fmt::print("by its imports, it serves {}, and {}\n", reach.torch_text(), reach.python_text());
    }
    if (!links_to.empty()) fmt::print("it finds its symbols in torch {}\n", join(links_to, ", "));
    status = std::max(status, print_findings(findings, false, "the wheel is what its name says"));
  }
  return status;
}

int audit_as_json(const Strings& files, const Torches& torches) {
  Findings all;
  Json fields = {{"findings", Json::array()}, {"wheels", Json::array()}};
  for (const fs::path file : files) {
    const auto [contents, findings, links_to] = audit(file, torches);
    if (contents) {
      auto& summary = fields["wheels"].emplace_back(summary_json(*contents));
      summary["serves"] = reach_to_json(reach_of(contents->binaries));
      if (!torches.empty()) summary["links_to"] = links_to;
    }
    for (const auto& finding : findings) {
      fields["findings"].emplace_back(finding_to_json(finding))["wheel"] = file.filename().string();
    }
    append(all, findings);
  }
  return print_json(all, fields);
}

}  // namespace

Action declare_audit(const Flags& flags) {
  const auto request = std::make_shared<AuditRequest>();
  flags.required("WHEEL", request->files, "Wheels from any builder; none of their code is run");
  flags.option("--env PYTHON",
               "Also look for their symbols in this environment's torch; repeatable",
               [request](const std::string& python) { request->environments.push_back(python); });
  flags.flag("--json", request->json, "Print JSON");
  return [request] {
    const auto& [files, environments, json] = *request;
    for (const auto& file : files) require_file(file, "name wheels, as in wheelhouse/*.whl");
    Torches torches;
    for (const auto& python : environments)
      torches.push_back(find_host_python(python).cuda_torch());
    return json ? audit_as_json(files, torches) : audit_as_text(files, torches);
  };
}

}  // namespace wheelmill
