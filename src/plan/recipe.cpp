#include "plan/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "plan/data.h"
#include "plan/document.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

// A kind of text that ends up in a file name or in metadata, where anything else would break it.
struct Shape {
  const char* pattern;
  const char* advice;
};

constexpr Shape kName{"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?",
                      "use letters, digits, '-', '_' and '.'"};
constexpr Shape kVersion{
    R"((0|[1-9]\d*)(\.(0|[1-9]\d*))*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?)",
    R"(write a normalised version with no local part, as in "1.0" or "2.1rc1")"};
constexpr Shape kLocal{R"([a-z][a-z0-9]*(\.[a-z][a-z0-9]*)*)",
                       "use lower-case words with dots between them"};
constexpr Shape kModule{R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)*)",
                        R"(write a module's name, as in "my_kernels._C")"};
constexpr Shape kLine{R"([^\r\n]*)", "keep it on one line"};
constexpr Shape kInnerPath{R"((?!/)(?!(.*/)?\.\.(/|$))[^\r\n]+)",
                           "give a relative path with no '..' in it"};

std::string shaped(const Value& value, const Shape& shape) {
  constexpr std::size_t kMaxLength = 2000;  // std::regex recurses on every character.
  std::string text(trim(value.text()));
  if (text.size() > kMaxLength) {
    value.fail(value.key() + " is too long",
               fmt::format("keep it under {} characters", kMaxLength));
  }
  if (!std::regex_match(text, std::regex(shape.pattern))) {
    value.fail(fmt::format("{} cannot be \"{}\"", value.key(), text), shape.advice);
  }
  return text;
}

std::string shaped_or(const Value& table, std::string_view key, const Shape& shape,
                      const std::string& fallback = {}) {
  const auto* value = table.find(key);
  return value == nullptr ? fallback : shaped(*value, shape);
}

Strings shaped_list(const Value& table, std::string_view key, const Shape& shape) {
  Strings texts;
  for (const auto& item : table.items_at(key)) texts.push_back(shaped(item, shape));
  return texts;
}

Strings existing_paths(const Value& table, std::string_view key, const Shape& shape,
                       const fs::path& source_dir) {
  for (const auto& item : table.items_at(key)) {
    const auto path = source_dir / shaped(item, shape);
    if (!is_file(path) && !is_folder(path)) {
      item.fail(fmt::format("{} does not exist", path.string()),
                "give its path from the source folder");
    }
  }
  return shaped_list(table, key, shape);
}

SourceGroup read_group(const Value& table) {
  table.allow_only({"arch", "sources", "defines", "nvcc-flags"});
  table.at("sources");
  std::vector<Arch> archs;
  for (const auto& item : table.at("arch").items()) append(archs, item.as(parse_archs));
  return {.archs = make_arch_set(archs),
          .sources = shaped_list(table, "sources", kInnerPath),
          .defines = shaped_list(table, "defines", kLine),
          .nvcc_flags = shaped_list(table, "nvcc-flags", kLine)};
}

Extension read_extension(const Value& table, const fs::path& source_dir) {
  table.allow_only({"module", "python-abi", "sources", "include-dirs", "defines", "libraries",
                    "nvcc-flags", "cxx-flags", "group"});
  table.at("sources");
  Extension extension{.place = table.place(),
                      .module = shaped(table.at("module"), kModule),
                      .sources = shaped_list(table, "sources", kInnerPath),
                      .include_dirs = existing_paths(table, "include-dirs", kInnerPath, source_dir),
                      .defines = shaped_list(table, "defines", kLine),
                      .libraries = shaped_list(table, "libraries", kName),
                      .nvcc_flags = shaped_list(table, "nvcc-flags", kLine),
                      .cxx_flags = shaped_list(table, "cxx-flags", kLine)};
  if (const auto* abi = table.find("python-abi")) {
    extension.python_abi = static_cast<PythonAbi>(abi->one_of({"none", "abi3", "cpython"}));
  }
  for (const auto& group : table.items_at("group")) extension.groups.push_back(read_group(group));
  return extension;
}

fs::path read_source_dir(const Value& source, const fs::path& file) {
  source.allow_only({"path"});
  const auto folder = fs::absolute(file).parent_path() / source.at("path").text();
  if (!is_folder(folder)) {
    source.fail(fmt::format("the source folder {} does not exist", folder.string()),
                "give its path from this file");
  }
  return fs::canonical(folder);
}

}  // namespace

ArchSet SourceGroup::archs_for(const ArchSet& cell) const {
  ArchSet wanted;
  std::ranges::copy_if(archs, std::back_inserter(wanted), [&](const Arch& arch) {
    return std::ranges::any_of(cell, [&](const Arch& asked) { return asked.same_gpu(arch); });
  });
  return wanted;
}

PythonAbi Recipe::python_abi() const {
  auto tightest = PythonAbi::kNone;
  for (const auto& extension : extensions) tightest = std::max(tightest, extension.python_abi);
  return tightest;
}

Recipe load_recipe(const fs::path& file) {
  const auto root = Value::read(file);
  root.require_format(1);
  root.allow_only({"format",        "name",          "builder",   "distribution",  "version",
                   "local-version", "description",   "license",   "license-files", "dependencies",
                   "source",        "packages",      "extension", "build-info",    "import",
                   "brings",        "cuda-packages", "min-arch",  "min-python",    "cxx-standard"});
  root.at("builder").one_of({"native"});

  Recipe recipe{
      .file = file, .text_digest = sha256_of_file(file), .name = shaped(root.at("name"), kName)};
  recipe.distribution = shaped_or(root, "distribution", kName, recipe.name);
  recipe.version = shaped(root.at("version"), kVersion);
  recipe.local_version = shaped_or(root, "local-version", kLocal);
  recipe.description = shaped_or(root, "description", kLine);
  recipe.license = shaped_or(root, "license", kLine);
  recipe.dependencies = shaped_list(root, "dependencies", kLine);

  recipe.source_dir = read_source_dir(root.at("source"), file);
  recipe.license_files = existing_paths(root, "license-files", kLine, recipe.source_dir);
  recipe.packages = existing_paths(root, "packages", kInnerPath, recipe.source_dir);
  recipe.build_info = shaped_or(root, "build-info", kInnerPath);
  recipe.imports = shaped_list(root, "import", kModule);
  for (const auto& table : root.items_at("extension")) {
    auto extension = read_extension(table, recipe.source_dir);
    if (std::ranges::count(recipe.extensions, extension.module, &Extension::module) > 0) {
      table.fail(fmt::format("two extensions are named {}", extension.module), "rename one");
    }
    recipe.extensions.push_back(std::move(extension));
  }
  if (recipe.packages.empty() && recipe.extensions.empty()) {
    root.fail("the wheel would be empty", "add packages, or an [[extension]]");
  }

  for (const auto& companion : root.items_at("brings")) {
    recipe.brings.push_back(
        companion.as([&](const auto& name) { return find_recipe(name, file.parent_path()); }));
  }
  recipe.cuda_packages = shaped_list(root, "cuda-packages", kName);
  if (const auto* arch = root.find("min-arch")) recipe.min_arch = arch->as(parse_arch);
  if (const auto* python = root.find("min-python")) recipe.min_python = python->as(parse_python);
  if (const auto* standard = root.find("cxx-standard")) {
    standard->one_of({"17", "20"});
    recipe.cxx_standard = standard->integer();
  }
  return recipe;
}

fs::path find_recipe(std::string_view reference, const fs::path& base) {
  reference = trim(reference);
  Strings names;
  for (const auto& file : bundled_recipes()) {
    names.push_back(file.stem());
    if (names.back() == replace_all(to_lower(reference), "_", "-")) return file;
  }
  auto path = base / reference;
  if (is_folder(path)) path /= "recipe.toml";
  if (is_file(path)) return path.lexically_normal();

  if (contains(reference, "/") || path.has_extension()) {
    throw UsageError(fmt::format("{}: no such file", path.string()), "check the path");
  }
  const auto nearest = nearest_spelling(reference, names);
  throw UsageError(fmt::format("there is no recipe named \"{}\"", reference),
                   nearest ? fmt::format("write \"{}\"", *nearest)
                           : "give a file's path, or one of: " + join(names, ", "));
}

std::vector<Recipe> load_recipe_and_companions(const fs::path& file) {
  std::vector<Recipe> recipes{load_recipe(file)};
  for (std::size_t i = 0; i < recipes.size(); ++i) {
    for (const auto& companion : Strings(recipes[i].brings)) {
      const auto is_loaded = [&](const Recipe& recipe) {
        return fs::equivalent(recipe.file, companion);
      };
      if (std::ranges::none_of(recipes, is_loaded)) recipes.push_back(load_recipe(companion));
    }
  }
  return recipes;
}

Paths bundled_recipes() {
  auto files = list_folder(data_dir() / "recipes");
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".toml"; });
  return files;
}

}  // namespace wheelmill
