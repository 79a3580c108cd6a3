#include <random>

#include "cache/step_cache.h"
#include "support.h"
#include "util/hash.h"

namespace wheelmill {
namespace {

struct StoredEntry {
  StoredEntry() {
    std::mt19937 random(1);
    while (noise.size() < 300'000) noise += static_cast<char>(random() % 16);
    scratch.write("in/first", noise);
    scratch.write("in/empty", "");
    scratch.write("in/last", "tail\n");
    make_directories(scratch.path() / "out");
    store(key);
  }

  void store(const std::string& name) const {
    cache.store(name, files, scratch.path() / "in", "a warning\n");
  }
  std::optional<std::string> restore(const std::string& name) const {
    return cache.restore(name, files, scratch.path() / "out");
  }
  fs::path file_of(const std::string& name) const {
    return scratch.path() / "steps" / name.substr(0, 2) / name;
  }

  Scratch scratch;
  StepCache cache{scratch.path()};
  Strings files{"first", "empty", "last"};
  std::string key = sha256_of_text("one");
  std::string other_key = sha256_of_text("two");
  std::string noise;
};

}  // namespace

TEST_CASE_METHOD(StoredEntry, "a cache entry gives back its files and its log") {
  CHECK(restore(key) == "a warning\n");
  CHECK(read_file(scratch.path() / "out/first") == noise);
  CHECK(read_file(scratch.path() / "out/empty").empty());
  CHECK(read_file(scratch.path() / "out/last") == "tail\n");
  CHECK(restore(other_key) == std::nullopt);
}

TEST_CASE_METHOD(StoredEntry, "a damaged cache entry is a miss, and leaves no file") {
  auto bytes = read_file(file_of(key));
  SECTION("cut short") { bytes.pop_back(); }
  SECTION("empty") { bytes.clear(); }
  SECTION("one bit flipped") { bytes[bytes.size() / 2] ^= 1; }
  SECTION("another key's") {
    store(other_key);
    bytes = read_file(file_of(other_key));
  }
  write_file(file_of(key), bytes);
  CHECK(restore(key) == std::nullopt);
  CHECK(list_folder(scratch.path() / "out").empty());
}

TEST_CASE_METHOD(StoredEntry, "pruning spares a file that is being written") {
  AtomicFile entry(file_of(key));
  CHECK(cache.prune(0).entries == 1);
  CHECK_NOTHROW(entry.commit());
}

TEST_CASE_METHOD(StoredEntry, "pruning keeps what was used last") {
  store(other_key);
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(file_of(key), now - std::chrono::hours(2));
  fs::last_write_time(file_of(other_key), now - std::chrono::hours(1));
  REQUIRE(restore(key));

  CHECK(cache.prune(cache.size().bytes - 1).entries == 1);
  CHECK(restore(key));
  CHECK_FALSE(restore(other_key));
}

}  // namespace wheelmill
