#include "governor/governor.h"

#include <unistd.h>

#include <atomic>

#include "compile/death.h"
#include "fake_machine.h"
#include "util/parallel.h"
#include "util/process.h"
#include "util/process_tree.h"

namespace wheelmill {
namespace {

// Stands in for a compiler: tail keeps all of its one endless line in memory.
Attempt hold_memory(int mebibytes, const Governor::Watch& watch) {
  const auto script =
      fmt::format("(head -c {}M /dev/zero; sleep 1) | tail -n 1 >/dev/null", mebibytes);
  const auto result = run({{"sh", "-c", script}}, {.on_start = watch});
  return {result.ok(), was_killed(result.status, result.err), result.peak_memory};
}

Limits room_for(Bytes steps) {
  return {
      .memory = resident_memory_of_tree(::getpid()) + steps, .memory_source = "flag", .cpus = 2};
}

}  // namespace

TEST_CASE("steps that outgrow the limit together run again one by one, and that is remembered") {
  const FakeMachine fake(64 * kGiB);
  const auto retries_of_a_run = [&] {
    Governor governor(fake.machine, room_for(500 * kMiB), fake.path() / "history.json");
    std::atomic<int> retries = 0;
    std::atomic<int> succeeded = 0;
    for_each_index(2, 2, [&](std::size_t i) {
      retries += governor
                     .run({"project", "tail", std::to_string(i)},
                          [&](const auto& watch) {
                            const auto attempt = hold_memory(300, watch);
                            succeeded += attempt.ok ? 1 : 0;
                            return attempt;
                          })
                     .retries;
    });
    CHECK(succeeded == 2);
    return retries.load();
  };
  CHECK(retries_of_a_run() > 0);
  CHECK(retries_of_a_run() == 0);
}

TEST_CASE("a step that cannot fit alone fails with what it needs") {
  const FakeMachine fake(64 * kGiB);
  auto limits = room_for(100 * kMiB);
  SECTION("under the limit") {}
  SECTION("because another program has taken the memory") {
    limits.memory = 64 * kGiB;
    fake.set_available(0);
  }
  Governor governor(fake.machine, limits, fake.path() / "history.json");
  CHECK_THAT(error_from([&] {
               governor.run({"project", "cicc", "big.cu"},
                            [](const auto& watch) { return hold_memory(400, watch); });
             }),
             ContainsSubstring("cicc on big.cu ran out of memory even alone: it needs more than"));
}

TEST_CASE("a step that something else kills gets one more try") {
  const FakeMachine fake(64 * kGiB);
  Governor governor(fake.machine, room_for(kGiB), fake.path() / "history.json");
  int tries = 0;
  const auto killed_at_first = [&](const auto&) {
    ++tries;
    return Attempt{.ok = tries == 2, .killed = tries == 1};
  };
  CHECK(governor.run({}, killed_at_first).retries == 1);
  CHECK(governor.run({}, [](const auto&) { return Attempt{}; }).retries == 0);
  CHECK_THROWS_AS(governor.run({}, [](const auto&) { return Attempt{.killed = true}; }), Error);
}

TEST_CASE("a new file is expected to cost as much as the worst of its kind") {
  const Scratch scratch;
  History history(scratch.write("history.json", "damaged"));
  history.record({"project", "cicc", "a.cu"}, {6 * kGiB, Seconds(400)});
  history.record({"project", "cicc", "b.cu"}, {kGiB, Seconds(40)});
  history.save();

  const History reread(scratch.path() / "history.json");
  CHECK(reread.expect({"project", "cicc", "b.cu"}).peak == kGiB);
  CHECK(reread.expect({"project", "cicc", "new.cu"}).peak == 6 * kGiB);
  CHECK(reread.expect({"other", "cicc", "a.cu"}).peak < 6 * kGiB);
}

}  // namespace wheelmill
