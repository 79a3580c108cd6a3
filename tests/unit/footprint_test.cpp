#include "compile/footprint.h"

#include <sys/stat.h>

#include <random>

#include "compile/preload.h"
#include "compile/preprocessed.h"
#include "support.h"
#include "util/process.h"

namespace wheelmill {
namespace {

using Files = std::map<std::string, std::string>;

// Sources in a folder of their own, as the real preprocessor sees them.
class Place {
 public:
  Place(const Files& files, const Strings& flags) {
    for (const auto& [name, text] : files) scratch_.write(name, text);
    Command command{{WHEELMILL_CXX, "-E", "-v", kKeepPaths}};
    for (const auto& flag : flags) command.argv.push_back(replace_all(flag, "@", root().native()));
    command.argv.insert(command.argv.end(), {root() / "main.cpp", "-o", root() / "text"});
    command.environment["LD_PRELOAD"] = scratch_.write("tracer.so", trace_opens_library());
    command.environment["LC_ALL"] = "C";
    const auto result = run(command);
    INFO(result.err);
    REQUIRE(result.ok());
    trace_ = result.out;
    here_.search_path = parse_search_path(result.err).value();
  }

  const fs::path& root() const { return scratch_.path(); }
  std::string text() const {
    return canonicalize(read_file(root() / "text"), here_.paths, here_.cwd).text;
  }
  std::optional<Footprint> footprint() const { return footprint_of(trace_, here_); }
  std::optional<std::string> digest(const Footprint& footprint) const {
    const auto answers = retrace(footprint, here_);
    return answers ? std::optional(answers->digest) : std::nullopt;
  }
  bool takes_memo_of(const Place& other) const {
    const auto theirs = other.footprint().value();
    return digest(theirs) == other.digest(theirs).value();
  }

 private:
  Scratch scratch_;
  Surroundings here_{.paths = PathMap({{"source", root()}}), .cwd = root()};
  std::string trace_;
};

}  // namespace

TEST_CASE("a folder of headers that nothing includes does not spoil a memo") {
  Files files{{"main.cpp", "#include <a.h>\n#include <cstddef>\n"}, {"own/a.h", "int a;\n"}};
  files["python3.11/Python.h"] = "int old;\n";
  const Place first(files, {"-I@/python3.11", "-I@/own"});
  files["python3.12/Python.h"] = "int new_one;\n";
  CHECK(Place(files, {"-I@/python3.12", "-I@/own"}).takes_memo_of(first));

  files["python3.12/cstddef"] = "int shadow;\n";
  CHECK_FALSE(Place(files, {"-I@/python3.12", "-I@/own"}).takes_memo_of(first));
}

TEST_CASE("wherever a memo is taken, the preprocessor writes the same text") {
  const Strings folders{"a", "a/sub", "b", "c", "missing"};
  const Strings names{"x.h", "y.h", "sub/x.h", "sub/y.h", "unused.h"};
  std::mt19937 random(1);
  const auto any = [&](const Strings& choices) { return choices[random() % choices.size()]; };
  const auto include = [&](std::string_view next) {
    const auto name = any({"<x.h>", "<y.h>", "<sub/x.h>", "\"x.h\"", "\"y.h\"", "\"../y.h\""});
    return fmt::format("#if __has_include{0}({1})\n#include{0} {1}\n#endif\n", next, name);
  };
  int serial = 0;
  const auto header = [&] {
    return fmt::format("#ifndef G{0}\n#define G{0}\nint v{0};\n{1}#endif\n", ++serial,
                       include(any({"", "_next"})));
  };

  int taken = 0;
  int changed = 0;
  constexpr int kRounds = 150;
  for (int round = 0; round < kRounds; ++round) {
    Files files{{"main.cpp", include("") + include("")}, {"system/y.h", header()}};
    const auto write = [&] { files[any({"", "a/", "b/", "c/", "late/"}) + any(names)] = header(); };
    for (int i = 0; i < 6; ++i) write();
    Strings flags{"-I@/" + any(folders), "-I@/" + any(folders), "-I@/" + any(folders)};
    append(flags, {"-isystem@/late", "-isystem@/system"});
    const Place before(files, flags);

    const auto file = std::next(files.begin(), static_cast<long>(random() % files.size()));
    if (const auto edit = random() % 4; edit == 0) {
      flags[random() % 3] = "-I@/" + any(folders);
    } else if (edit == 1) {
      std::swap(flags[0], flags[2]);
    } else if (edit == 2 && file->first != "main.cpp") {
      files.erase(file);
    } else {
      write();
    }
    const Place after(files, flags);
    const bool is_taken = after.takes_memo_of(before);
    CAPTURE(round, flags);
    if (is_taken) CHECK(after.text() == before.text());
    taken += is_taken ? 1 : 0;
    changed += after.text() != before.text() ? 1 : 0;
  }
  CHECK(taken > kRounds / 10);
  CHECK(changed > kRounds / 10);
}

TEST_CASE("text that its files do not decide has no footprint or no digest") {
  const Files files{{"main.cpp", "#include \"a.h\"\n"}, {"a.h", "int a;\n"}};
  const Place place(files, {});
  const auto footprint = place.footprint().value();
  const auto header = place.root() / "a.h";
  CHECK(place.digest(footprint));

  write_file(header, "auto built = __TIME__;\n");
  CHECK_FALSE(place.digest(footprint));
  fs::remove(header);
  CHECK_FALSE(place.footprint());
  REQUIRE(::mkfifo(header.c_str(), 0600) == 0);
  CHECK_FALSE(place.digest(footprint));
}

TEST_CASE("twin headers are told apart as #pragma once tells them apart") {
  const std::string twin = "#pragma once\nint a;\n";
  const Place place(
      {{"main.cpp", "#include \"a.h\"\n#include \"b.h\"\n"}, {"a.h", twin}, {"b.h", twin}}, {});
  const auto digest_at = [&](int first_age, int second_age) {
    const auto now = fs::file_time_type::clock::now();
    fs::last_write_time(place.root() / "a.h", now - std::chrono::hours(first_age));
    fs::last_write_time(place.root() / "b.h", now - std::chrono::hours(second_age));
    return place.digest(place.footprint().value()).value();
  };
  CHECK(digest_at(1, 1) == digest_at(2, 2));
  CHECK(digest_at(1, 1) != digest_at(1, 2));
}

TEST_CASE("a change is told by the inode's time, which no copy can set back") {
  const Scratch scratch;
  const auto earlier = std::chrono::system_clock::now() - std::chrono::seconds(5);
  const auto file = scratch.write("a.h", "");
  fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  CHECK(has_changed_since(file, earlier));
  CHECK_FALSE(has_changed_since(file, earlier + std::chrono::minutes(1)));
}

TEST_CASE("a search path that cannot be read for certain is refused") {
  const auto listing = [](std::string_view folders) {
    return fmt::format(
        "#include \"...\" search starts here:\n#include <...> search starts here:\n{}"
        "End of search list.\n",
        folders);
  };
  CHECK(parse_search_path(listing(" /usr\n")) == Strings{"/usr"});
  CHECK_FALSE(parse_search_path(listing(" /usr\nbroken name\n")));
  CHECK_FALSE(parse_search_path(replace_all(listing(" /usr\n"), "\n#", "\n /\n#")));
  CHECK_FALSE(parse_search_path("g++: error: unrecognized option"));
}

}  // namespace wheelmill
