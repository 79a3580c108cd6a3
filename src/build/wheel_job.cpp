#include "build/wheel_job.h"

#include <fmt/format.h>

#include "build/failure.h"
#include "build/native.h"
#include "inspect/audit.h"
#include "inspect/platform.h"
#include "plan/data.h"
#include "util/hash.h"
#include "wheel/pack.h"

namespace wheelmill {
namespace {

// From the last of ninja's "[3/12] description" lines in the text.
std::optional<WheelProgress> read_ninja_status(std::string_view text) {
  std::optional<WheelProgress> progress;
  for (const auto& line : split(text, "\n")) {
    const auto done = parse_integer(between(line, "[", "/").value_or(""));
    const auto total = parse_integer(between(line, "/", "] ").value_or(""));
    if (line.starts_with('[') && done && total) {
      progress = {"compiling", static_cast<int>(*done), static_cast<int>(*total)};
    }
  }
  return progress;
}

DeviceCode device_code_of_objects(const fs::path& folder) {
  DeviceCode code;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const auto& file = entry.path();
    if (file.extension() != ".o" || !fs::is_regular_file(entry.symlink_status())) continue;
    if (const auto object = read_elf(file, file, ElfDetail::kLinkageAndDeviceCode)) {
      add_to(code, object->device_code);
    }
  }
  return code;
}

// Returns the libraries. Throws Error with the compiler's own words.
Members compile(const WheelJob& job, const Workshop& workshop, const fs::path& log_file,
                Progress& progress) {
  const auto& wheel = *job.wheel;
  const auto build = plan_native_build(wheel, *job.toolchain, *job.tree, job.source);
  write_file(workshop.build_dir() / "build.ninja", build.ninja_file);

  const auto log = Descriptor::create(log_file);
  const int status = workshop.run(
      {job.toolchain->compiler.ninja, "-j", std::to_string(workshop.width())},
      [&](std::string_view text) {
        // Messages should lead to the user's own files, not to our copy of them.
        log.write(replace_all(text, job.source.native(), wheel.recipe->source_dir.native()));
        if (const auto now = read_ninja_status(text)) progress.set(wheel.id(), *now);
      });
  if (status != 0) {
    auto cause = diagnose_build_log(read_file(log_file));
    if (cause.code == "fatbin-too-large") {
      cause.message += "\ndevice code: " + list_sizes(device_code_of_objects(workshop.build_dir()));
    }
    throw Error(fmt::format("{}\nthe whole log is {}", cause.message, log_file.string()), cause.fix,
                cause.code);
  }

  Members libraries;
  for (const auto& name : build.libraries) {
    const auto file = workshop.build_dir() / "lib" / name;
    // We read it with our own rights, so a link could make us pack any file of the user's.
    if (fs::weakly_canonical(file) != file) {
      throw Error(fmt::format("the build left a symbolic link in place of {}", name));
    }
    libraries.push_back({name, file, true});
  }
  return libraries;
}

std::string earned_tag(const Members& libraries) {
  Paths files;
  for (const auto& library : libraries) files.push_back(std::get<fs::path>(library.content));
  return earned_platform_tag(files);
}

}  // namespace

std::string inputs_digest(const WheelJob& job, const Ingredients& ingredients) {
  const auto& wheel = *job.wheel;
  Sha256 hash;
  hash.field(program_version())
      .field(wheel.name.file())
      .field(wheel.id())
      .field(std::to_string(job.timestamp));
  hash.field(wheel.recipe->text_digest).field(job.tree->digest());
  for (const auto& [origin, name, version, sha256] : ingredients) {
    hash.fields({origin, name, version, sha256});
  }
  return hash.hex();
}

void build_wheel(const WheelJob& job, const Mill& mill, const OutputFolder& out, Progress& progress,
                 WheelResult& result) {
  auto wheel = *job.wheel;
  auto payload = package_files(wheel, *job.tree, job.source);
  Provenance provenance{wheel.recipe->text_digest, job.tree->digest()};
  AuditOptions audit;

  std::optional<Workshop> workshop;  // The libraries live as long as it does.
  if (const auto& toolchain = job.toolchain) {
    progress.set(result.id, {"compiling"});
    const StepOrigin origin{
        result.id, wheel.recipe->name, {toolchain->compiler.digest, toolchain->compiler.folders}};
    const auto libraries = compile(job, workshop.emplace(mill, origin, *toolchain, job.source),
                                   out.log_file(wheel), progress);
    append(payload, libraries);
    provenance.ingredients = toolchain->ingredients;
    audit.torch_dir = toolchain->torch.dir;
    if (wheel.earns_platform) wheel.name.platform = earned_tag(libraries);
  }

  progress.set(result.id, {"packing", 1, 1});
  const TempDir staging(mill.scratch, "wheel");
  const auto file = pack_wheel(wheel, provenance, payload, job.timestamp, staging.path());
  result.file = wheel.name.file();
  result.findings = audit_wheel(file, audit);
  if (!has_error(result.findings)) {
    out.add(*job.wheel, file, inputs_digest(job, provenance.ingredients), provenance);
  }
}

}  // namespace wheelmill
