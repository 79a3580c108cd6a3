#include "wheel/metadata.h"

#include <fmt/format.h>

#include <set>

#include "plan/data.h"
#include "plan/pyproject.h"
#include "util/json.h"

namespace wheelmill {
namespace {

// A licence from outside the source folder has no relative path to keep.
std::string license_name(const fs::path& file) {
  const auto normal = file.lexically_normal();
  return normal.is_absolute() || *normal.begin() == ".." ? normal.filename() : normal;
}

std::string core_metadata(const PlannedWheel& wheel) {
  const auto& recipe = *wheel.recipe;
  std::string text;
  const auto field = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", name, value);
  };
  field("Metadata-Version", "2.4");
  field("Name", recipe.distribution);
  field("Version", wheel.name.full_version());
  field("Summary", recipe.description);
  field("License-Expression", recipe.license);
  for (const auto& file : recipe.license_files) field("License-File", license_name(file));
  field("Requires-Python", fmt::format(">=3.{}", recipe.min_python.minor));
  if (!recipe.is_pure()) field("Requires-Dist", torch_requirement(wheel.variant().torch));
  for (const auto& dependency : recipe.dependencies) field("Requires-Dist", dependency);
  return text;
}

std::string wheel_file(const PlannedWheel& wheel) {
  auto text =
      fmt::format("Wheel-Version: 1.0\nGenerator: wheelmill {}\nRoot-Is-Purelib: {}\nTag: {}\n",
                  program_version(), wheel.recipe->is_pure(), wheel.name.tag());
  if (!wheel.name.build.empty()) text += fmt::format("Build: {}\n", wheel.name.build);
  return text;
}

// Transformers and others find a module's distribution through this file.
std::string top_level(const Members& payload) {
  std::set<std::string> names;
  for (const auto& member : payload) {
    names.insert(member.name.substr(0, member.name.find_first_of("/.")));
  }
  return join({names.begin(), names.end()}, "\n") + "\n";
}

Json sbom_component(const Ingredient& ingredient) {
  Json component{{"type", "library"}, {"name", ingredient.name}, {"version", ingredient.version}};
  if (ingredient.origin != "host") {
    component["purl"] = fmt::format("pkg:{}/{}@{}{}", ingredient.origin, ingredient.name,
                                    replace_all(ingredient.version, "+", "%2B"),
                                    ingredient.origin == "conda" ? "?channel=conda-forge" : "");
    component["hashes"] = Json::array({{{"alg", "SHA-256"}, {"content", ingredient.sha256}}});
  }
  return component;
}

// CycloneDX, with no serial number and no time, which would differ between builds.
std::string sbom(const PlannedWheel& wheel, const Provenance& provenance) {
  const Json properties =
      Json::array({{{"name", "wheelmill:recipe-sha256"}, {"value", provenance.recipe_digest}},
                   {{"name", "wheelmill:source-sha256"}, {"value", provenance.source_digest}}});
  const Json subject{{"type", "library"},
                     {"name", normalize_distribution(wheel.name.distribution, '-')},
                     {"version", wheel.name.full_version()},
                     {"properties", properties}};
  const Json tool{{"type", "application"}, {"name", "wheelmill"}, {"version", program_version()}};
  auto components = Json::array();
  for (const auto& ingredient : provenance.ingredients) {
    components.push_back(sbom_component(ingredient));
  }
  return to_pretty_text(
      {{"bomFormat", "CycloneDX"},
       {"specVersion", "1.6"},
       {"version", 1},
       {"metadata", {{"component", subject}, {"tools", {{"components", Json::array({tool})}}}}},
       {"components", components}});
}

}  // namespace

Members describe_package(const PlannedWheel& wheel, const Members& payload) {
  Members files{{"METADATA", core_metadata(wheel)}, {"top_level.txt", top_level(payload)}};
  for (const auto& file : wheel.recipe->license_files) {
    files.push_back({"licenses/" + license_name(file), wheel.recipe->source_dir() / file});
  }
  return files;
}

Members describe_build(const PlannedWheel& wheel, const Provenance& provenance) {
  return {{"WHEEL", wheel_file(wheel)}, {"sboms/wheelmill.cdx.json", sbom(wheel, provenance)}};
}

std::string adopt_metadata(std::string_view metadata, const PlannedWheel& wheel) {
  const auto text = replace_all(metadata, "\r\n", "\n");
  const auto end_of_headers = std::min(text.find("\n\n"), text.size() - 1);
  std::string headers;
  for (const auto& line : split(text.substr(0, end_of_headers + 1), "\n")) {
    const auto lower = to_lower(line);
    std::string_view value = lower;
    if (consume_prefix(value, "requires-dist:") && distribution_in(value) == "torch" &&
        !contains(value, "extra")) {
      continue;
    }
    headers += lower.starts_with("version:") ? "Version: " + wheel.name.full_version() : line;
    headers += "\n";
  }
  return fmt::format("{}Requires-Dist: {}\n{}", headers, torch_requirement(wheel.variant().torch),
                     text.substr(end_of_headers + 1));
}

std::string build_info(const Variant& variant) {
  return to_pretty_text({{"format", 1},
                         {"torch", variant.torch.development.empty() ? variant.torch.series().str()
                                                                     : variant.torch.str()},
                         {"cuda", variant.cuda.str()},
                         {"abi", to_string(variant.abi)},
                         {"arch", to_strings(variant.archs)}});
}

}  // namespace wheelmill
