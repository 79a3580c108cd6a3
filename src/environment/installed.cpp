#include "environment/installed.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "environment/build_record.h"
#include "inspect/doctor.h"
#include "inspect/library_roles.h"
#include "inspect/platform.h"
#include "packaging/metadata.h"
#include "packaging/record.h"
#include "util/hash.h"
#include "util/http_reading.h"
#include "util/json.h"

namespace wheelmill {
namespace {

std::string text_of(const InstalledPackage& package, const char* name) {
  return try_read_file(package.dist_info / name).value_or("");
}

// PEP 610 describes this file.
std::string direct_url_field(const InstalledPackage& package, const char* pointer) {
  const auto json = Json::parse(text_of(package, "direct_url.json"), nullptr, false);
  const Json::json_pointer place(pointer);
  if (!json.is_object() || !json.contains(place)) return {};
  return json[place].is_string() ? json[place].get<std::string>() : json[place].dump();
}

// Installed files may be hard links into the installer's cache, so they are replaced, not edited.
void set_record_row(const fs::path& dist_info, const std::string& name, const std::string& hash,
                    std::optional<std::size_t> size) {
  auto record = parse_record(read_file(dist_info / "RECORD"));
  const auto path = (dist_info.filename() / name).string();
  record.erase(path);
  if (size) record[path] = {hash, std::to_string(*size)};
  std::string text;
  for (const auto& [file, entry] : record) text += format_record_row(file, entry);
  replace_file(dist_info / "RECORD", text);
}

// An editable package has its libraries among its sources, where RECORD does not list them.
Paths libraries_among_sources(const fs::path& folder, const std::string& python_tag) {
  Paths libraries;
  for (const auto& entry : list_folder(folder)) {
    const auto name = entry.filename().string();
    if (name.starts_with('.') || name == "build" || fs::is_symlink(entry)) continue;
    if (is_folder(entry) && !is_file(entry / "pyvenv.cfg") && !is_folder(entry / "conda-meta")) {
      append(libraries, libraries_among_sources(entry, python_tag));
    } else if (name.ends_with(".so")) {
      const auto version = between(name, ".cpython-", "-");
      if (!version || version->starts_with(python_tag.substr(2))) libraries.push_back(entry);
    }
  }
  return libraries;
}

WheelName name_of(const InstalledPackage& package) {
  auto file = fmt::format("{}-{}.whl", package.dist_info.stem().string(),
                          header_value(text_of(package, "WHEEL"), "Tag"));
  // A wheel that was relabelled for uv has lost what its name said.
  if (const auto record = read_build_record(package); record && !record->wheel.empty()) {
    file = record->wheel;
  }
  return WheelName::parse(file).value_or(
      WheelName{.python = "py3", .abi = "none", .platform = "any"});
}

bool links_to_torch(const ElfFile& binary) {
  return std::ranges::any_of(binary.imports, is_torch_symbol) ||
         std::ranges::count(binary.needed, Supplier::kTorch, supplier_of) > 0;
}

bool makes_stale(const Finding& finding) {
  static const Strings kCodes = split(
      "cuda-version-differs cudart-mismatch cxx11-abi-mismatch no-kernel-image python-tag "
      "torch-symbol-missing torch-version-differs",
      " ");
  return finding.severity == Severity::kError && std::ranges::count(kCodes, finding.code) > 0;
}

}  // namespace

std::optional<std::string> InstalledPackage::source() const {
  const auto field = [&](const char* pointer) { return direct_url_field(*this, pointer); };
  const auto url = field("/url");
  if (url.empty() || is_from_wheel_file()) return std::nullopt;
  const auto subdirectory = field("/subdirectory");
  const auto commit = field("/vcs_info/commit_id");
  if (std::string_view path = url; commit.empty() && consume_prefix(path, "file://")) {
    const fs::path place = decode_url(std::string(path));
    return (subdirectory.empty() ? place : place / subdirectory).string();
  }
  Strings options;
  if (const auto hash = field("/archive_info/hashes/sha256"); !hash.empty())
    options = {"sha256=" + hash};
  if (!subdirectory.empty()) options.push_back("subdirectory=" + subdirectory);
  return fmt::format("{} @ {}{}{}", project,
                     commit.empty() ? url : fmt::format("git+{}@{}", url, commit),
                     options.empty() ? "" : "#", join(options, "&"));
}

bool InstalledPackage::is_editable() const {
  return direct_url_field(*this, "/dir_info/editable") == "true";
}

bool InstalledPackage::is_from_wheel_file() const {
  return direct_url_field(*this, "/url").ends_with(".whl");
}

void InstalledPackage::add_file(const std::string& name, std::string_view content) const {
  replace_file(dist_info / name, content);
  Sha256 hash;
  hash.update(content);
  set_record_row(dist_info, name, "sha256=" + hash.base64url(), content.size());
}

void InstalledPackage::remove_file(const std::string& name) const {
  if (fs::remove(dist_info / name)) set_record_row(dist_info, name, "", std::nullopt);
}

InstalledPackages list_installed(const HostPython& python) {
  InstalledPackages packages;
  for (const auto& folder : python.module_path) {
    for (const auto& entry : list_folder(folder)) {
      const auto stem = entry.stem().string();
      const auto dash = stem.rfind('-');
      if (entry.extension() != ".dist-info" || dash == std::string::npos) continue;
      const auto project = normalize_distribution(stem.substr(0, dash), '-');
      packages.try_emplace(project, InstalledPackage{entry, project, stem.substr(dash + 1)});
    }
  }
  return packages;
}

std::optional<InstalledExtension> read_extension(const InstalledPackage& package) {
  if (package.project == "torch") return std::nullopt;
  const auto site = package.dist_info.parent_path();
  WheelContents contents{.name = name_of(package), .metadata = text_of(package, "METADATA")};
  contents.claims = parse_name_claims(contents.name.local);
  Paths libraries;
  for (const auto& [path, entry] : parse_record(text_of(package, "RECORD"))) {
    contents.members.push_back({path, parse_integer(entry.size).value_or(0)});
    if (path.ends_with(".so") || contains(path, ".so.")) libraries.push_back(site / path);
  }
  if (const auto source = package.source(); source && package.is_editable()) {
    const auto& tag = contents.name.python;
    append(libraries, libraries_among_sources(*source, tag.starts_with("cp") ? tag : "cp"));
  }

  const auto read = [&](const fs::path& file, ElfDetail detail) {
    return is_file(file) ? read_elf(file, file.lexically_relative(site), detail) : std::nullopt;
  };
  const bool is_labelled = contents.claims.torch || contents.claims.cuda;
  if (!is_labelled && std::ranges::none_of(libraries, [&](const fs::path& file) {
        const auto binary = read(file, ElfDetail::kLinkage);
        return binary && links_to_torch(*binary);
      })) {
    return std::nullopt;
  }
  for (const auto& file : libraries) {
    auto binary = read(file, ElfDetail::kLinkageAndDeviceCode);
    if (binary && binary->loadable) contents.binaries.push_back(std::move(*binary));
  }
  return InstalledExtension{package, std::move(contents)};
}

std::vector<InstalledExtension> list_extensions(const HostPython& python) {
  std::vector<InstalledExtension> extensions;
  for (const auto& [project, package] : list_installed(python)) {
    try {
      if (auto extension = read_extension(package)) extensions.push_back(std::move(*extension));
    } catch (const Error& error) {
      spdlog::warn("{} was not checked: {}", package.str(), error.what());
    }
  }
  return extensions;
}

Findings check_extension(const InstalledExtension& extension, const Runtime& runtime) {
  const auto& [package, contents] = extension;
  const auto site = package.dist_info.parent_path();
  if (site != runtime.site_packages) {
    auto there = runtime;
    there.site_packages = site;
    return check_extension(extension, there);
  }
  const auto read = [&](const std::string& member) {
    return try_read_file(site / member).value_or("");
  };
  auto findings = diagnose(contents, runtime, find_preloaded(contents, read)).findings();
  raise_mismatches_to_errors(findings);
  // The GPUs may be stand-ins, which the next command would not find by itself.
  const auto archs = runtime.gpus.empty() ? "" : " --arch " + join(to_strings(runtime.gpus), ",");
  for (auto& finding : findings) {
    finding.message = fmt::format("{}: {}", package.project, finding.message);
    if (!makes_stale(finding)) continue;
    finding.fix = package.is_editable()
                      ? fmt::format(
                            "build it again in place: `wheelmill sync{0}`, or "
                            "`wheelmill install{0} -r` with its -e line",
                            archs)
                      : fmt::format("run `wheelmill install --stale{}`, or {}", archs, finding.fix);
  }
  return findings;
}

bool is_stale(const Findings& findings) { return std::ranges::any_of(findings, makes_stale); }

}  // namespace wheelmill
