#pragma once

#include "compile/footprint.h"
#include "compile/preprocessed.h"
#include "compile/session.h"
#include "util/process.h"

namespace wheelmill {

// Runs `gcc -E` in the cell, and makes its output canonical. Throws CompileFailed and
// NotUnderstood.
class Preprocessor {
 public:
  struct Result {
    std::set<std::string> files;  // The real paths of those that the text comes from.
    std::string log;
  };

  Preprocessor(const Session& session, fs::path compiler, const PathMap& paths, std::string subject)
      : session_(session),
        compiler_(std::move(compiler)),
        paths_(paths),
        subject_(std::move(subject)) {}

  // `arguments` have gcc write `output`.
  Result run(const Strings& arguments, const fs::path& output) const;
  // Takes the text from a memo if that holds here, and otherwise runs, and leaves a memo.
  Result recall_or_run(const Strings& arguments, const fs::path& output) const;

 private:
  struct Run {
    Preprocessed preprocessed;
    ProcessResult process;
  };

  struct Traced {
    Footprint footprint;
    Answers answers;
    std::string log;
  };

  // Empty where only a plain run is sure to give the right text.
  std::optional<Traced> run_traced(const Arguments& arguments, const fs::path& output,
                                   const Surroundings& here) const;
  Run execute(const Strings& arguments, const fs::path& output, Environment environment) const;
  ProcessResult probe(const Arguments& arguments) const;
  std::string question_for(const Arguments& arguments, std::string_view macros) const;

  const Session& session_;
  const fs::path compiler_;
  const PathMap& paths_;
  const std::string subject_;
};

}  // namespace wheelmill
