#include "compile/footprint.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "util/files.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

// The preprocessor passes over a folder as if nothing were there.
enum class Kind { kNothing, kFolder, kFile, kOther };

Kind kind_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return Kind::kNothing;
  if (S_ISDIR(status.st_mode)) return Kind::kFolder;
  return S_ISREG(status.st_mode) ? Kind::kFile : Kind::kOther;
}

std::string with_slash(const std::string& folder) {
  return folder.ends_with('/') ? folder : folder + "/";
}

// A folder that offers none of the names leaves no mark, and so one Python's headers do not keep
// the text from another Python.
void add_offers(Sha256& hash, const std::string& folder, const std::set<std::string>& names,
                const PathMap& paths) {
  const auto prefix = with_slash(folder);
  std::string missing;  // Sorted names come in runs that one missing subfolder rules out.
  for (const auto& name : names) {
    if (!missing.empty() && name.starts_with(missing)) continue;
    const auto top = name.substr(0, name.find('/') + 1);
    if (!top.empty() && kind_of(prefix + top) != Kind::kFolder) {
      missing = top;
    } else if (const auto kind = kind_of(prefix + name);
               kind == Kind::kFile || kind == Kind::kOther) {
      hash.field(name).field(paths.portable(prefix + name));
    }
  }
}

// For a system header that is a link, plain gcc seeks its quoted includes beside the link's target.
// The traced run sought them beside the link.
bool target_has_other_neighbours(const fs::path& link_folder, const fs::path& target_folder,
                                 const Strings& tried) {
  const auto prefix = with_slash(link_folder);
  return std::ranges::any_of(tried, [&](std::string_view path) {
    const fs::path beside_link = path;
    if (!consume_prefix(path, prefix)) return false;
    const auto beside_target = target_folder / path;
    std::error_code missing;
    return (is_file(beside_link) || is_file(beside_target)) &&
           !fs::equivalent(beside_link, beside_target, missing);
  });
}

}  // namespace

std::optional<Strings> parse_search_path(std::string_view output) {
  constexpr std::string_view kStart =
      "#include \"...\" search starts here:\n#include <...> search starts here:\n";
  const auto list = between(output, kStart, "End of search list");
  if (!list) return std::nullopt;
  Strings folders;
  for (const auto& line : split(*list, "\n")) {
    // gcc lists only folders that exist, so this is a name with a line break in it.
    if (!line.starts_with(' ') || !is_folder(line.substr(1))) return std::nullopt;
    folders.push_back(line.substr(1));
  }
  return folders;
}

std::optional<Footprint> footprint_of(std::string_view trace, const Surroundings& here) {
  Strings prefixes;
  std::ranges::transform(here.search_path, std::back_inserter(prefixes), with_slash);
  Footprint footprint;
  for (const auto& record : split(trace, {"\0", 1})) {
    const auto path = record.substr(1);
    if (record.starts_with('+') && kind_of(path) == Kind::kNothing) return std::nullopt;
    footprint.paths.insert(here.paths.portable(path));
    // Where one folder of the search path lies inside another, the name could be from either.
    for (const auto& prefix : prefixes) {
      if (path.starts_with(prefix)) footprint.names.insert(path.substr(prefix.size()));
    }
  }
  return footprint;
}

std::optional<Answers> retrace(const Footprint& footprint, const Surroundings& here) {
  Strings tried;
  for (const auto& path : footprint.paths) tried.push_back(here.paths.restore(path));

  Answers answers;
  Sha256 hash;
  // To #pragma once, two files are one if they agree in their bytes and in the second of their
  // time.
  std::map<std::pair<std::string, std::time_t>, std::size_t> identities;
  std::set<std::pair<fs::path, fs::path>> linked_folders;
  for (const auto& path : tried) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
    const auto source = S_ISREG(status.st_mode) ? try_read_file(path) : std::nullopt;
    if (!source || asks_for_the_time(*source)) return std::nullopt;
    const auto digest = sha256_of_text(*source);
    const auto identity = identities.try_emplace({digest, status.st_mtime}, identities.size());
    hash.fields({here.paths.portable(path), digest, std::to_string(identity.first->second)});
    answers.files.insert(here.cwd / path);
    if (fs::is_symlink(path)) {
      linked_folders.emplace(fs::path(path).parent_path(), fs::canonical(path).parent_path());
    }
  }
  for (const auto& [link_folder, target_folder] : linked_folders) {
    if (target_has_other_neighbours(link_folder, target_folder, tried)) return std::nullopt;
  }
  hash.field(footprint.depends_on_cwd ? here.paths.canonical(here.cwd.native()) : "");
  for (const auto& folder : here.search_path) add_offers(hash, folder, footprint.names, here.paths);
  answers.digest = hash.hex();
  return answers;
}

bool asks_for_the_time(std::string_view source) {
  const auto has = [&](std::string_view macro) {  // find() would stop at every underscore.
    return ::memmem(source.data(), source.size(), macro.data(), macro.size()) != nullptr;
  };
  return has("__DATE__") || has("__TIME__") || has("__TIMESTAMP__");
}

bool has_changed_since(const std::string& file, std::chrono::system_clock::time_point moment) {
  struct stat status{};
  return ::stat(file.c_str(), &status) != 0 ||
         std::chrono::seconds(status.st_ctim.tv_sec) +
                 std::chrono::nanoseconds(status.st_ctim.tv_nsec) >=
             moment.time_since_epoch();
}

}  // namespace wheelmill
