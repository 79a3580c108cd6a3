#include <zip.h>

#include <memory>

#include "support.h"
#include "wheel/zip_writer.h"

namespace wheelmill {

TEST_CASE("a zip's bytes do not depend on its files' times or modes") {
  const Scratch scratch;
  const auto file = scratch.write("file", "content");
  const auto zipped = [&](std::time_t timestamp) {
    write_zip(scratch.path() / "a.zip",
              {{"naïve.txt", file}, {"text", std::string("inline"), true}}, timestamp);
    return read_file(scratch.path() / "a.zip");
  };
  const auto first = zipped(kZipEpoch);
  fs::permissions(file, fs::perms::owner_all);
  fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1000));
  CHECK(zipped(0) == first);
  CHECK(zipped(1'700'000'000) != first);
}

TEST_CASE("more members than a plain zip can count make a Zip64") {
  constexpr int kCount = 66'000;
  const Scratch scratch;
  Members members;
  for (int i = 0; i < kCount; ++i) members.push_back({std::to_string(i), std::string()});
  const auto file = scratch.path() / "many.zip";
  write_zip(file, members, kZipEpoch);

  CHECK(contains(read_file(file), "PK\x06\x06"));
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(file.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, nullptr), zip_discard);
  CHECK(zip_get_num_entries(archive.get(), 0) == kCount);
}

}  // namespace wheelmill
