#pragma once

#include <map>
#include <string>

#include "governor/cost.h"
#include "util/descriptor.h"

namespace wheelmill {

inline constexpr const char* kHistoryName = "history.json";

// Names a piece of work alike in every cell, whatever its exact input.
struct JobName {
  std::string project;
  std::string tool;     // cicc, ptxas, c++, preprocess, link, ...
  std::string subject;  // The source file, and the arch if there is one.
};

// What steps have cost before. Not thread-safe.
class History {
 public:
  // A missing or damaged file is an empty history: it only ever makes a build faster.
  explicit History(fs::path file);

  // For work not seen before: the mean of that tool in that project, or else a guess. The worst
  // would leave CPUs idle, and a step that is ended for a wrong guess loses no more than that.
  Cost expect(const JobName& job) const;
  // Its time; for preprocessing, also that of the long step which cannot start without it.
  Seconds urgency(const JobName& job) const;
  // Roughly, the time of the steps that its file still needs after it, if none is in the cache.
  Seconds time_after(const JobName& job) const;
  void record(const JobName& job, const Cost& cost);
  // Holds for this run alone: it is a guess, about a job that did not finish.
  void assume(const JobName& job, const Cost& cost);
  // Keeps what other runs have saved meanwhile.
  void save() const;
  // Takes what this one does not know yet from another.
  void learn_from(const History& other);

 private:
  using CostsBySubject = std::map<std::string, Cost>;
  using Costs =
      std::map<std::pair<std::string, std::string>, CostsBySubject>;  // By project and tool.

  Seconds longest_step_for(const JobName& job) const;
  bool has_compiled_kernels_of(const JobName& job) const;
  static Costs load(const fs::path& file);

  fs::path file_;
  Costs costs_;
  Costs recorded_;
};

}  // namespace wheelmill
