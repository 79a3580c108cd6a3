#include "compile/launcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/client.h"
#include "compile/split_compile.h"
#include "util/error.h"

namespace wheelmill {
namespace {

class Launcher {
 public:
  Launcher(Session session, bool is_nvcc, const Strings& words)
      : session_(std::move(session)),
        is_nvcc_(is_nvcc),
        arguments_(is_nvcc ? classify_nvcc_arguments(words) : classify_gcc_arguments(words)) {}

  int run() const {
    if (!has_role(arguments_, Role::kCompileOnly)) {
      return run_whole("link", value_of(arguments_, Role::kOutput), "");
    }
    std::string why_whole;
    try {
      SplitCompile compile(session_, arguments_);
      is_nvcc_ ? compile.with_nvcc() : compile.with_gcc();
      fmt::print(stderr, "{}", compile.log());
      return 0;
    } catch (const NotUnderstood& problem) {
      why_whole = problem.what();
    } catch (const CompileFailed& failure) {
      // Only the compiler itself can quote the source, and say which macro an error came from.
      why_whole = fmt::format("{} failed", failure.what());
    }
    return run_whole(is_nvcc_ ? "nvcc" : "c++", value_of(arguments_, Role::kInput), why_whole);
  }

 private:
  int run_whole(const std::string& tool, const fs::path& file,
                const std::string& why_uncacheable) const {
    const PathMap paths(session_.folders);
    const auto words = words_without(arguments_, {Role::kHostCompiler, Role::kThreads});
    Strings argv =
        is_nvcc_ ? Strings{session_.nvcc, "-ccbin", session_.cxx} : Strings{session_.cxx};
    append(argv, words);
    if (!is_nvcc_) {
      append(argv, paths.macro_prefix_flags());
      if (std::ranges::count(words, "-shared") > 0) append(argv, session_.shared_link_flags);
    }
    const auto subject = paths.short_name((fs::current_path() / file).lexically_normal().native());
    const auto result = run_throttled(session_.socket, {tool, subject, why_uncacheable}, {argv});
    fmt::print(stdout, "{}", result.out);
    fmt::print(stderr, "{}", result.err);
    return result.status;
  }

  const Session session_;
  const bool is_nvcc_;
  const Arguments arguments_;
};

}  // namespace

int launcher_main(const Strings& arguments) {
  if (arguments.size() < 2) throw UsageError("the launcher was given no session");
  return Launcher(Session::load(arguments[0]), arguments[1] == "nvcc",
                  Strings(arguments.begin() + 2, arguments.end()))
      .run();
}

}  // namespace wheelmill
