#include "compile/launcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/build_id.h"
#include "compile/client.h"
#include "compile/preprocessed.h"
#include "compile/split_compile.h"
#include "plan/recipe.h"
#include "plan/variables.h"
#include "util/error.h"

namespace wheelmill {
namespace {

// nvcc reads these itself, but they must show in the command that we split.
constexpr const char* kPrependedFlags = "NVCC_PREPEND_FLAGS";
constexpr const char* kAppendedFlags = "NVCC_APPEND_FLAGS";

Strings with_flags_from_environment(const Strings& words) {
  const auto flags_in = [](const char* name) {
    return split(lookup(inherited_environment(), name).value_or(""), " \t");
  };
  auto all = flags_in(kPrependedFlags);
  append(all, words);
  append(all, flags_in(kAppendedFlags));
  return all;
}

// Installers unpack sources and torch into folders with random names, which must stay out of keys.
void add_folders_of(const Arguments& arguments, PathMap::Folders& folders) {
  const auto cwd = fs::current_path();
  auto root = (cwd / value_of(arguments, Role::kInput)).lexically_normal().parent_path();
  while (root.has_relative_path() && !is_file(root / "setup.py") &&
         !is_file(root / "pyproject.toml")) {
    root = root.parent_path();
  }
  const auto& source = folders["source"] = root.has_relative_path() ? root : cwd;
  if (!is_inside(cwd, source)) folders["build"] = cwd;
  for (const auto& argument : arguments) {
    std::string_view folder = argument.value;
    if (consume_suffix(folder, "/torch/include")) folders["site"] = folder;
  }
}

bool is_source_file(const Argument& argument) {
  return argument.role == Role::kInput &&
         (is_compilable(argument.value) || argument.value.ends_with(".c"));
}

class Launcher {
 public:
  Launcher(Session session, Tool tool, const Strings& words)
      : session_(std::move(session)), tool_(tool) {
    const auto command = apply_rules(
        session_.rules, tool, tool == Tool::kNvcc ? with_flags_from_environment(words) : words);
    arguments_ = classify_arguments(tool, command.words);
    if (!session_.folders.contains("source")) add_folders_of(arguments_, session_.folders);
    if (!command.raised_flag.empty()) tell(session_.socket, Fact::kRaisedFlag, command.raised_flag);
  }

  int run() const {
    if (has_role(arguments_, Role::kCompileOnly) && !is_nested_) return compile();
    if (!has_role(arguments_, Role::kOutput)) return run_whole({"probe"});

    LocalJob job{"link", subject_of(Role::kOutput)};
    if (std::ranges::any_of(arguments_, is_source_file) && !has("-E")) {
      job = {tool_name(), job.subject, "it is not a plain compile, with -c"};
    }
    const int status = run_whole(job);
    if (const auto output = value_of(arguments_, Role::kOutput); status == 0 && is_file(output)) {
      if (const auto id = build_id_of(output)) tell(session_.socket, Fact::kLinked, *id);
    }
    return status;
  }

 private:
  int compile() const {
    if (session_.left_to_others && session_.left_to_others->contains(subject_of(Role::kInput))) {
      write_file(value_of(arguments_, Role::kOutput), "");
      write_depfile(arguments_, {});
      return 0;
    }
    std::string why_whole;
    try {
      SplitCompile compile(session_, tool_, arguments_);
      compile.run();
      fmt::print(stderr, "{}", compile.log());
      return 0;
    } catch (const NotUnderstood& problem) {
      why_whole = problem.what();
    } catch (const CompileFailed& failure) {
      // Only the compiler itself can quote the source, and say which macro an error came from.
      why_whole = fmt::format("{} failed", failure.what());
    }
    return run_whole({tool_name(), subject_of(Role::kInput), why_whole});
  }

  int run_whole(const LocalJob& job) const {
    Command command{whole_command()};
    command.environment[variable::kHoldsSlot] = "1";
    command.environment.erase(kPrependedFlags);
    command.environment.erase(kAppendedFlags);
    const auto result = is_nested_ ? wheelmill::run(command, {.streams = Streams::kWithInput})
                                   : run_throttled(session_.socket, job, command);
    fmt::print(stdout, "{}", result.out);
    fmt::print(stderr, "{}", result.err);
    return result.status;
  }

  Strings whole_command() const {
    const bool compiles = has_role(arguments_, Role::kCompileOnly);
    Strings argv{session_.program(tool_)};
    if (tool_ == Tool::kNvcc) {
      // nvcc's own links come back to us, and so do those of CMake, which asks nvcc for its linker.
      append(argv, {"-ccbin", compiles ? session_.cxx : session_.shims / "g++"});
    } else if (has("-shared") && !compiles) {
      if (session_.left_to_others) {
        return {session_.cxx, "-shared", "-lm", "-o", value_of(arguments_, Role::kOutput)};
      }
      append(argv, session_.shared_link_flags);  // First, so that our libraries are found first.
    }
    append(argv, words_without(arguments_, {Role::kHostCompiler, Role::kThreads}));
    if (tool_ != Tool::kNvcc && has_role(arguments_, Role::kOutput)) {
      append(argv, PathMap(session_.folders).macro_prefix_flags());
      if (!compiles && !has("-E")) argv.emplace_back("-Wl,--build-id");
    }
    return argv;
  }

  bool has(std::string_view flag) const {
    return std::ranges::count(arguments_, flag, flag_name) > 0;
  }
  std::string tool_name() const { return tool_ == Tool::kNvcc ? "nvcc" : "c++"; }
  std::string subject_of(Role role) const {
    const auto file = (fs::current_path() / value_of(arguments_, role)).lexically_normal();
    return PathMap(session_.folders).short_name(file.native());
  }

  Session session_;
  const Tool tool_;
  Arguments arguments_;
  // Started by a compiler that a launcher runs whole. To wait for a second slot could be for ever.
  const bool is_nested_ = lookup(inherited_environment(), variable::kHoldsSlot).has_value();
};

}  // namespace

int launcher_main(const Strings& arguments) {
  if (arguments.size() < 2) throw UsageError("the launcher was given no session");
  return Launcher(Session::load(arguments[0]), tool_named(arguments[1]),
                  Strings(arguments.begin() + 2, arguments.end()))
      .run();
}

}  // namespace wheelmill
