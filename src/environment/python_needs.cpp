#include "environment/python_needs.h"

#include <fmt/format.h>

#include "environment/installed.h"
#include "inspect/wheel_archive.h"
#include "packaging/metadata.h"
#include "packaging/tags.h"
#include "util/process.h"

namespace wheelmill {
namespace {

// It follows the imports that stand in no function, condition or try block. It prints the modules
// that are missing, and the files in which a `raise` stands likewise, as in PyPI's placeholders.
constexpr const char* kPrintObstacles = R"py(
import ast, importlib.util, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
files = set(wheel.namelist())
own = {name.partition("/")[0].partition(".")[0] for name in files}
pending, seen = sys.argv[2:], set()
while pending:
    module = pending.pop()
    if not module or module in seen:
        continue
    seen.add(module)
    pending.append(module.rpartition(".")[0])
    if "." not in module and module not in own:
        if module not in sys.modules and not importlib.util.find_spec(module):
            print(module)
    stem = module.replace(".", "/")
    for file in files & {stem + "/__init__.py", stem + ".py"}:
        try:
            statements = ast.parse(wheel.read(file)).body
        except (SyntaxError, ValueError):
            continue
        for statement in statements:
            if isinstance(statement, ast.Raise):
                print(f"{file} always runs `{ast.unparse(statement)}`")
            elif isinstance(statement, ast.Import):
                pending += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                parents = file.split("/")[: -statement.level] if statement.level else []
                base = ".".join(parents + [statement.module] * bool(statement.module))
                pending += [base + "." + alias.name for alias in statement.names]
)py";

Strings missing_requirements(const WheelArchive& archive, const WheelName& name,
                             const HostPython& python) {
  auto variables = marker_environment(name);
  variables["python_version"] = fmt::format("3.{}", python.version.minor);
  const auto installed = list_installed(python);
  Strings missing;
  for (const auto& requirement : requirements_in(archive.dist_info_file("METADATA"))) {
    const auto project = requirement.project();
    if (project == "torch" || requirement.applies(variables) != Truth::kTrue) continue;
    const auto found = installed.find(project);
    if (found == installed.end()) {
      missing.push_back(project);
    } else if (const auto version = Version::parse(found->second.version);
               version && !satisfies(*version, requirement.specifiers)) {
      missing.push_back(project + to_string(requirement.specifiers));
    }
  }
  return missing;
}

}  // namespace

Findings check_python_needs(const fs::path& wheel, const HostPython& python) {
  const WheelArchive archive(wheel);
  Strings argv{python.executable, "-B", "-c", kPrintObstacles, fs::absolute(wheel)};
  append(argv, archive.top_level_modules());
  const auto obstacles = split(run({.argv = argv, .cwd = "/"}).out, "\n");
  for (const auto& obstacle : obstacles) {
    if (!contains(obstacle, " ")) continue;
    return {{.code = "import-refused",
             .message = obstacle,
             .fix = "the wheel is a placeholder: take the real one from its makers, or build it"}};
  }
  const auto requirements =
      missing_requirements(archive, *WheelName::parse(wheel.filename().string()), python);
  if (!requirements.empty()) {
    return {{"requirement-missing", Severity::kWarning,
             fmt::format("the wheel requires {}, which this environment lacks",
                         first_few(requirements)),
             "install the wheel with its dependencies"}};
  }
  if (obstacles.empty()) return {};
  return {{.code = "module-missing",
           .message = fmt::format(
               "the wheel imports {}, which it does not require and this environment lacks",
               first_few(obstacles)),
           .fix = "install that beside it"}};
}

}  // namespace wheelmill
