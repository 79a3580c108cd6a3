#include "compile/preprocessor.h"

#include <algorithm>

#include "compile/client.h"
#include "util/hash.h"
#include "util/json.h"

namespace wheelmill {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Footprint, paths, names, depends_on_cwd)

namespace {

// gcc would otherwise open a system header by its real path, which hides where it was sought.
constexpr const char* kKeepPaths = "-fno-canonical-system-headers";

bool starts_with(const Argument& argument, std::string_view flag) {
  return argument.role == Role::kPreprocessor && argument.words[0].starts_with(flag);
}

Environment with_tracer(const fs::path& library) {
  auto environment = inherited_environment();
  const auto others = lookup(environment, "LD_PRELOAD");
  environment["LD_PRELOAD"] = library.native() + (others ? ":" + *others : "");
  return environment;
}

// The files that the memo's text comes from here, if it does.
std::optional<std::set<std::string>> confirm(const fs::path& record, const Surroundings& here) {
  const auto memo = nlohmann::json::parse(read_file(record));
  auto answers = retrace(memo.at("footprint").get<Footprint>(), here);
  if (!answers || answers->digest != memo.at("digest").get<std::string>()) return std::nullopt;
  return std::move(answers->files);
}

}  // namespace

Preprocessor::Result Preprocessor::run(const Strings& arguments, const fs::path& output) const {
  auto [preprocessed, process] = execute(arguments, output, inherited_environment());
  return {std::move(preprocessed.files), std::move(process.err)};
}

Preprocessor::Result Preprocessor::recall_or_run(Strings arguments, const fs::path& output) const {
  arguments.insert(arguments.begin(), kKeepPaths);
  const auto classified = classify_gcc_arguments(arguments);
  const auto here = surroundings_of(classified);
  if (!here || asks_for_the_time(join(arguments, " "))) return run(arguments, output);

  const fs::path record = output.native() + ".memo";
  const MemoRequest memo(session_.socket, question_for(classified), {record, output});
  if (memo.was_found()) {
    if (auto files = confirm(record, *here)) return {std::move(*files)};
  }

  const auto began = std::chrono::system_clock::now();
  auto [preprocessed, process] = execute(arguments, output, with_tracer(session_.tracer()));
  auto footprint = footprint_of(process.out, *here);
  // A warning names this cell's folders. And a static gcc would leave no trace, even of the source.
  if (footprint && process.err.empty() &&
      footprint->paths.contains(paths_.portable(value_of(classified, Role::kInput)))) {
    footprint->depends_on_cwd = preprocessed.depends_on_cwd;
    const auto answers = retrace(*footprint, *here);
    const auto is_newer = [&](const auto& file) { return has_changed_since(file, began); };
    if (answers && std::ranges::none_of(answers->files, is_newer)) {
      const nlohmann::json json{{"footprint", *footprint}, {"digest", answers->digest}};
      write_file(record, to_compact_text(json));
      memo.replace();
    }
  }
  return {std::move(preprocessed.files), std::move(process.err)};
}

Preprocessor::Run Preprocessor::execute(const Strings& arguments, const fs::path& output,
                                        Environment environment) const {
  Command command{{compiler_, "-fno-working-directory"}, std::move(environment)};
  append(command.argv, arguments);
  append(command.argv, paths_.macro_prefix_flags());
  auto process = run_throttled(session_.socket, {"preprocess", subject_}, command);
  if (!process.ok()) throw CompileFailed("preprocessing");

  auto preprocessed = canonicalize(read_file(output), paths_, fs::current_path());
  if (preprocessed.reads_other_files) throw NotUnderstood("it has the assembler read another file");
  write_file(output, preprocessed.text);
  return {std::move(preprocessed), std::move(process)};
}

// Only gcc knows its search path: it adds folders of its own, and drops missing and repeated ones.
std::optional<Surroundings> Preprocessor::surroundings_of(const Arguments& arguments) const {
  auto flags = arguments;
  std::erase_if(flags, [](const Argument& argument) {
    return starts_with(argument, "-include") || starts_with(argument, "-imacros");
  });
  Command command{{compiler_, "-x", "c++"}};
  append(command.argv, words_without(flags, {Role::kInput, Role::kOutput}));
  append(command.argv, {"-v", "/dev/null"});
  command.environment["LC_ALL"] = "C";
  auto search_path = parse_search_path(wheelmill::run(command).err);
  if (!search_path) return std::nullopt;
  return Surroundings{std::move(*search_path), paths_, fs::current_path()};
}

// All of the command but its -I folders, which differ for each Python: the footprint covers those.
std::string Preprocessor::question_for(const Arguments& arguments) const {
  Sha256 hash;
  hash.field(subject_);
  for (const auto& argument : arguments) {
    const bool is_plain_folder = starts_with(argument, "-I") && argument.value != "-";
    if (argument.role == Role::kOutput || is_plain_folder) continue;
    auto words = join(argument.words, " ");
    if (argument.role == Role::kInput || starts_with(argument, "-i")) {
      words.replace(words.size() - argument.value.size(), argument.value.size(),
                    paths_.portable(argument.value));
    }
    hash.field(words);
  }
  // These count as system folders, which shows in the text.
  for (const auto& folder :
       split(lookup(inherited_environment(), "CPLUS_INCLUDE_PATH").value_or(""), ":")) {
    hash.field(paths_.portable(folder));
  }
  return hash.hex();
}

}  // namespace wheelmill
