#include "compile/huge_pages.h"

#include "fake_machine.h"
#include "util/process.h"

namespace wheelmill {

TEST_CASE("huge pages are asked for only where asking makes the difference") {
  const FakeMachine fake(kGiB);
  const auto under = [&](std::string_view modes) {
    fake.write("sys/kernel/mm/transparent_hugepage/enabled", modes);
    return huge_pages_need_asking(fake.machine);
  };
  CHECK_FALSE(huge_pages_need_asking(fake.machine));
  CHECK(under("always [madvise] never\n"));
  CHECK_FALSE(under("[always] madvise never\n"));
  CHECK_FALSE(under("always madvise [never]\n"));
}

TEST_CASE("the preloaded library asks for huge pages for what a program maps itself") {
  const auto python = find_program("python3");
  if (!python) SKIP("there is no python3 to map memory with");
  if (!is_folder("/sys/kernel/mm/transparent_hugepage")) SKIP("this kernel has no huge pages");
  const Scratch scratch;
  const auto folder = scratch.path() / "a b:c";
  const auto flags_under = [&](const Environment& environment) {
    return run_checked(
        {{*python, "-c",
          "import mmap; heap = mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE)\n"
          "print(*(line for line in open('/proc/self/smaps') if 'VmFlags' in line))"},
         environment,
         folder});
  };
  auto asking = ask_for_huge_pages(folder);
  asking.erase("GLIBC_TUNABLES");  // With which malloc would ask too.
  CHECK_THAT(flags_under(asking), ContainsSubstring(" hg"));
  CHECK_THAT(flags_under({}), !ContainsSubstring(" hg"));
}

}  // namespace wheelmill
