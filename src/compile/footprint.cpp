#include "compile/footprint.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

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

}  // namespace

std::optional<Strings> parse_search_path(std::string_view output) {
  const auto list = between(output, "#include \"...\" search starts here:\n", "End of search list");
  if (!list) return std::nullopt;
  Strings folders;
  for (const auto& line : split(*list, "\n")) {
    if (line == "#include <...> search starts here:") continue;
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
  Answers answers;
  Sha256 hash;
  for (const auto& portable : footprint.paths) {
    const auto path = here.paths.restore(portable);
    const auto kind = kind_of(path);
    if (kind == Kind::kNothing || kind == Kind::kFolder) continue;
    const auto source = kind == Kind::kFile ? try_read_file(path) : std::nullopt;
    if (!source || asks_for_the_time(*source)) return std::nullopt;
    hash.field(here.paths.portable(path)).field(*source);
    answers.files.insert(here.cwd / path);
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
