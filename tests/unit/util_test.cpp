#include <csignal>

#include "support.h"
#include "util/file_lock.h"
#include "util/hash.h"
#include "util/process.h"
#include "util/process_tree.h"

namespace wheelmill {

TEST_CASE("sizes and durations read as people type them") {
  CHECK(parse_bytes("48G") == 48 * kGiB);
  CHECK(parse_bytes(" 1.5 GiB") == 1536 * kMiB);
  CHECK(parse_bytes("512mb") == 512 * kMiB);
  CHECK_THAT(error_from([] { parse_bytes("48"); }), ContainsSubstring("48G"));
  CHECK_THROWS_AS(parse_bytes("-1G"), UsageError);
  CHECK(parse_duration("1h30m").count() == 5400);
  CHECK_THROWS_AS(parse_duration("5"), UsageError);
  CHECK_THROWS_AS(parse_duration(""), UsageError);
}

TEST_CASE("a quoted word comes back from the shell unchanged") {
  for (const std::string word :
       {"plain", "two words", "it's", "$(id) `id` \\ \"", "", "*", "a\nb"}) {
    CHECK(run_checked({{"sh", "-c", "printf %s " + shell_quote(word)}}) == word);
  }
}

TEST_CASE("a glob's star stays within a folder") {
  CHECK(matches_glob("csrc/*.cu", "csrc/a.cu"));
  CHECK_FALSE(matches_glob("csrc/*.cu", "csrc/deep/a.cu"));
  CHECK(matches_glob("csrc/**/*.cu", "csrc/a.cu"));
  CHECK(matches_glob("csrc/**/*.cu", "csrc/very/deep/a.cu"));
}

TEST_CASE("SHA-256 matches its published test vector, and fields do not run together") {
  CHECK(sha256_of_text("abc") ==
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(Sha256().base64url() == "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU");
  CHECK(Sha256().field("ab").field("c").hex() != Sha256().field("a").field("bc").hex());
}

TEST_CASE("an atomic file that is not committed leaves nothing behind") {
  const Scratch scratch;
  const auto file = scratch.write("kept", "old");
  AtomicFile(file).write("new");
  CHECK(read_file(file) == "old");
  CHECK(list_folder(scratch.path()) == Paths{file});
}

TEST_CASE("a lock is abandoned only once its holder has gone") {
  const Scratch scratch;
  const auto file = scratch.path() / "lock";
  CHECK_FALSE(FileLock::is_abandoned(file));
  {
    const FileLock lock(file);
    CHECK_FALSE(FileLock::is_abandoned(file));
  }
  CHECK(FileLock::is_abandoned(file));
  write_file(file.native() + ".lease", "");
  CHECK_FALSE(FileLock::is_abandoned(file));
}

TEST_CASE("a process reports its streams, status and signal") {
  const auto result = run({{"sh", "-c", "echo out; echo err >&2; exit 3"}});
  CHECK(result.out == "out\n");
  CHECK(result.err == "err\n");
  CHECK(result.status == 3);
  CHECK(run({{"sh", "-c", "kill -9 $$"}}).status == 128 + SIGKILL);
  CHECK_THAT(error_from([] { run({{"no-such-program"}}); }), ContainsSubstring("no-such-program"));
}

TEST_CASE("a niced process is the OOM killer's first choice") {
  CHECK(run({{"sh", "-c", "nice; cat /proc/self/oom_score_adj"}}, {.nice = 19}).out ==
        "19\n1000\n");
}

TEST_CASE("descendants are found and ended, and their root is spared") {
  pid_t root = 0;
  std::string output;
  const auto on_output = [&](std::string_view chunk) {
    if (output.empty()) {
      CHECK(descendants_of(root).size() == 1);
      CHECK(resident_memory_of_tree(root) > 0);
      kill_descendants(root);
    }
    output += chunk;
  };
  run({{"sh", "-c", "sleep 60 & echo started; wait $!; echo status $?"}},
      {.on_start = [&](pid_t pid) { root = pid; }, .on_output = on_output});
  CHECK_THAT(output, ContainsSubstring("status 137"));
}

}  // namespace wheelmill
