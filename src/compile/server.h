#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "compile/step_runner.h"
#include "util/error.h"

namespace wheelmill {

class Channel;

// Answers the launchers of one cell, which it does not trust. A connection makes one request:
//   pipeline: the launcher sends a Pipeline and its inputs, and gets the outcome and the outputs.
//   memo: it gets the memo for a question, if there is one, and may send another.
//   slot: it is told when to start a process of its own, and reports how that ended.
//   fact: it reports something that it has seen.
class CompileServer {
 public:
  // Steps run in folders under `scratch`, which the cell must not be able to reach.
  CompileServer(const fs::path& socket, fs::path scratch, StepOrigin origin, StepRunner& runner);
  // Waits for the steps under way.
  ~CompileServer();

  // The first failure that a compiler's own messages do not explain.
  std::optional<Error> failure() const;
  std::set<std::string> facts(Fact kind) const;

 private:
  void accept_connections();
  void serve(const Channel& channel);

  const fs::path scratch_;
  const StepOrigin origin_;
  StepRunner& runner_;
  const Descriptor listener_;

  mutable std::mutex mutex_;
  std::optional<Error> failure_;
  std::map<Fact, std::set<std::string>> facts_;
  std::thread acceptor_;
};

}  // namespace wheelmill
