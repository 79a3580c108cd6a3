#include "governor/policy.h"

#include <random>

#include "support.h"

namespace wheelmill {
namespace {

// A tick is a second. Memory grows evenly to the peak, and then stays.
struct SimulatedStep {
  Bytes peak;
  int rise;
  int ticks;
  Cost expected;
  int elapsed = 0;
};

struct Outcome {
  Bytes highest = 0;
  std::size_t finished = 0;
  int ticks = 0;
  int evictions = 0;
  int most_overtaken = 0;
};

// Drives the policy as Governor does, on a simulated clock. Steps arrive as others finish, so there
// is always a crowd that could starve one.
class Simulation {
 public:
  Simulation(Budget budget, std::vector<SimulatedStep> steps)
      : budget_(budget), steps_(std::move(steps)) {}

  Outcome run() {
    do {
      while (arrived_ < steps_.size() && std::ssize(waiting_) < 2 * budget_.cpus) {
        enqueue(arrived_++);
      }
      admit();
      if (running_.empty()) break;
      tick();
    } while (evict());
    return outcome_;
  }

 private:
  void enqueue(StepId id) {
    steps_[id].elapsed = 0;
    waiting_.push_back({id, steps_[id].expected, steps_[id].expected.time});
  }

  void admit() {
    while (const auto id = next_to_admit(budget_, running_, waiting_)) {
      running_.push_back({.id = *id, .expected = steps_[*id].expected});
      std::erase_if(waiting_, [&](const Waiting& step) { return step.id == *id; });
      for (auto& step : waiting_) {
        outcome_.most_overtaken = std::max(outcome_.most_overtaken, ++step.overtaken);
      }
    }
  }

  void tick() {
    Bytes total = 0;
    for (auto& running : running_) {
      auto& step = steps_[running.id];
      running.elapsed = Seconds(++step.elapsed);
      const Bytes resident = step.peak * std::min(step.elapsed, step.rise) / step.rise;
      running.growth = resident - running.resident;
      total += running.resident = resident;
    }
    ++outcome_.ticks;
    outcome_.highest = std::max(outcome_.highest, total);
    outcome_.finished += std::erase_if(running_, [&](const Running& step) {
      return steps_[step.id].elapsed == steps_[step.id].ticks;
    });
  }

  // False if a step that could have fitted would fail.
  bool evict() {
    for (const auto id : steps_to_evict(budget_, running_)) {
      if (running_.size() == 1) return false;
      const auto victim = std::ranges::find(running_, id, &Running::id);
      steps_[id].expected =
          cost_after_eviction(victim->expected, victim->resident, victim->elapsed);
      running_.erase(victim);
      enqueue(id);
      ++outcome_.evictions;
    }
    return true;
  }

  Budget budget_;
  std::vector<SimulatedStep> steps_;
  std::size_t arrived_ = 0;
  std::vector<Waiting> waiting_;
  std::vector<Running> running_;
  Outcome outcome_;
};

// Mostly light steps, and one in eight of up to 6 GiB. None grows by more than 48 MiB a tick.
std::vector<SimulatedStep> workload(std::mt19937& random, std::size_t count, bool has_history) {
  std::vector<SimulatedStep> steps;
  while (steps.size() < count) {
    const auto mebibytes = static_cast<int>(64 + random() % (random() % 8 == 0 ? 6080 : 448));
    const int rise = mebibytes / 48 + 1 + static_cast<int>(random() % 2);
    const int ticks = rise + static_cast<int>(random() % 4);
    const Cost known{mebibytes * kMiB, Seconds(ticks), Seconds(rise)};
    const Cost guess{kGiB / 2, Seconds(12), Seconds(10)};
    steps.push_back({known.peak, rise, ticks, has_history ? known : guess});
  }
  return steps;
}

}  // namespace

TEST_CASE("the policy never passes the limit, deadlocks or starves a step") {
  int evictions = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const bool is_huge = seed % 1000 < 2;
    const bool has_history = seed % 2 == 0;
    const int cpus = is_huge ? 256 : 1 << random() % (seed % 50 < 2 ? 9 : 5);
    const std::size_t count = is_huge ? 10'000 : 1 + random() % 60;
    const Budget budget{
        .memory = 7 * kGiB + static_cast<Bytes>(256 + random() % 1024) * kMiB * cpus, .cpus = cpus};

    const auto outcome = Simulation(budget, workload(random, count, has_history)).run();
    INFO("seed " << seed);
    REQUIRE(outcome.finished == count);
    REQUIRE(outcome.highest <= budget.memory);
    REQUIRE(outcome.most_overtaken <= 20 * cpus);
    if (has_history) REQUIRE(outcome.evictions == 0);
    evictions += outcome.evictions;
  }
  CHECK(evictions > 0);  // Or the workloads would not have tested it.
}

TEST_CASE("the longest step that fits goes first") {
  const Budget budget{.memory = 10 * kGiB, .cpus = 4};
  const std::vector<Waiting> waiting{
      {1, {kGiB}, Seconds(5)}, {2, {6 * kGiB}, Seconds(500)}, {3, {kGiB}, Seconds(50)}};
  CHECK(next_to_admit(budget, {}, waiting) == 2);
  // The running step has not grown yet, but it is known that it will.
  CHECK(next_to_admit(budget,
                      std::vector<Running>{{.id = 9, .expected = {6 * kGiB}, .resident = kMiB}},
                      waiting) == 3);
}

TEST_CASE("steps whose peaks do not fit together overlap while one of them is small") {
  const Cost cost{6 * kGiB, Seconds(100), Seconds(100)};
  const auto outcome = Simulation({.memory = 10 * kGiB, .cpus = 4},
                                  std::vector<SimulatedStep>(10, {cost.peak, 100, 100, cost}))
                           .run();
  CHECK(outcome.finished == 10);
  CHECK(outcome.evictions == 0);
  CHECK(outcome.ticks < 600);  // One after another would be 1000.
}

TEST_CASE("a late step is not taken for done while it is short of its peak") {
  const Budget budget{.memory = 10 * kGiB, .cpus = 4};
  const Cost cost{6 * kGiB, Seconds(100), Seconds(100)};
  const auto beside_one_at = [&](Bytes resident) {
    return next_to_admit(budget, std::vector<Running>{{9, cost, resident, Seconds(120)}},
                         std::vector<Waiting>{{1, cost}});
  };
  CHECK(beside_one_at(kGiB) == std::nullopt);
  CHECK(beside_one_at(6 * kGiB) == 1);
}

TEST_CASE("as many of the youngest steps are ended as it takes") {
  const std::vector<Running> running{
      {1, {}, 9 * kGiB}, {2, {}, kMiB}, {3, {}, kGiB}, {4, {}, kMiB}};
  CHECK(steps_to_evict({.memory = 10 * kGiB}, running) == std::vector<StepId>{3, 4});
  CHECK(steps_to_evict({.memory = 11 * kGiB}, running).empty());
}

TEST_CASE("memory is sampled sooner as room shrinks, and as more steps could take it") {
  const auto pause_with = [](std::size_t steps, Bytes each) {
    return safe_pause({.memory = 10 * kGiB}, std::vector<Running>(steps, {.resident = each}));
  };
  CHECK(pause_with(0, 0) == Seconds(1));
  CHECK(pause_with(1, 4 * kGiB) < pause_with(1, 2 * kGiB));
  CHECK(pause_with(4, kGiB) < pause_with(1, 4 * kGiB));
  CHECK(pause_with(1, 9 * kGiB) == Seconds(0));
}

TEST_CASE("a step's rise follows from its mean memory") {
  CHECK(fit_cost(4 * kGiB, 4 * kGiB, Seconds(100)).rise == Seconds(0));
  CHECK(fit_cost(4 * kGiB, 3 * kGiB, Seconds(100)).rise == Seconds(50));
  CHECK(fit_cost(4 * kGiB, kGiB, Seconds(100)).rise == Seconds(100));
}

TEST_CASE("with memory nearly spent nothing new starts, yet one step always may") {
  const Budget budget{.memory = kGiB, .cpus = 8};
  const std::vector<Waiting> waiting{{1, {4 * kGiB}}};
  CHECK(next_to_admit(budget, std::vector<Running>{{.id = 9}}, waiting) == std::nullopt);
  CHECK(next_to_admit(budget, {}, waiting) == 1);
}

TEST_CASE("a run that yields to an older one waits only for a step that has no room") {
  const Budget budget{
      .memory = 10 * kGiB, .cpus = 8, .promised_elsewhere = 6 * kGiB, .yields = true};
  CHECK(next_to_admit(budget, {}, std::vector<Waiting>{{1, {4 * kGiB}}}) == std::nullopt);
  CHECK(next_to_admit(budget, {},
                      std::vector<Waiting>{{.id = 1, .expected = {kGiB}, .alone = true}}) == 1);
}

TEST_CASE("a step that was killed runs with nothing beside it") {
  const Budget budget{.memory = 100 * kGiB, .cpus = 8};
  CHECK(next_to_admit(budget, std::vector<Running>{{.id = 9}},
                      std::vector<Waiting>{{.id = 1, .alone = true}}) == std::nullopt);
  CHECK(next_to_admit(budget, std::vector<Running>{{.id = 9, .alone = true}},
                      std::vector<Waiting>{{.id = 1}}) == std::nullopt);
}

}  // namespace wheelmill
