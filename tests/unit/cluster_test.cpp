#include <random>

#include "cluster/allocation.h"
#include "cluster/shard.h"
#include "support.h"

namespace wheelmill {
namespace {

Plan plan_of(const std::string& lines) {
  const Scratch scratch;
  return make_plan(load_target(scratch.write("matrix.toml", lines)), {.compat = load_compat()});
}

std::set<std::string> shard_of(Plan plan, const Shard& shard) {
  keep_shard(plan, shard);
  std::set<std::string> ids;
  for (const auto& wheel : plan.wheels) ids.insert(wheel.id());
  return ids;
}

}  // namespace

TEST_CASE("shards keep Pythons together, whatever the order of the matrix") {
  const auto plan = plan_of(
      "recipe = 'flash-attn'\ntorch = ['2.9', '2.11']\npython = ['3.11', '3.12']\narch = [['8.0'], "
      "['9.0']]");
  const auto reversed = plan_of(
      "recipe = 'flash-attn'\ntorch = ['2.11', '2.9']\npython = ['3.12', '3.11']\narch = [['9.0'], "
      "['8.0']]");
  for (int number = 1; number <= 4; ++number) {
    const auto ids = shard_of(plan, {number, 4});
    REQUIRE(ids.size() == 2);
    CHECK(replace_all(*ids.begin(), "cp311", "cp312") == *ids.rbegin());
    CHECK(ids == shard_of(reversed, {number, 4}));
  }
}

TEST_CASE("no shard is idle, or heavier than its share by more than one family") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<Family> families(1 + random() % 80);
    const Seconds heaviest = std::chrono::minutes(600);
    for (auto& family : families) family.cpu_time = std::chrono::minutes(random() % 601);
    const int count = static_cast<int>(1 + random() % families.size());

    std::size_t placed = 0;
    for (const auto& shard : divide(families, count)) {
      INFO("seed " << seed);
      REQUIRE_FALSE(shard.empty());
      REQUIRE(cpu_time_of(shard) <= cpu_time_of(families) / count + heaviest);
      placed += shard.size();
    }
    REQUIRE(placed == families.size());
  }
}

TEST_CASE("a shard counts from 1") {
  CHECK(parse_shard(" 2 / 8").str() == "2/8");
  for (const auto* text : {"0/4", "5/4", "2", "a/b", "1/1001"}) {
    CHECK_THROWS_AS(parse_shard(text), UsageError);
  }
}

TEST_CASE("Slurm's times are read as squeue prints them") {
  CHECK(parse_slurm_time("4:59\n") == Seconds(299));
  CHECK(parse_slurm_time("1-02:00:03") == Seconds(26 * 3600 + 3));
  CHECK(parse_slurm_time("UNLIMITED") == std::nullopt);
}

}  // namespace wheelmill
