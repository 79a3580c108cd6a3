#include "compile/huge_pages.h"

#include "compile/preload.h"
#include "util/text.h"

namespace wheelmill {

bool huge_pages_need_asking(const Machine& machine) {
  const auto modes = try_read_file(machine.root / "sys/kernel/mm/transparent_hugepage/enabled");
  return modes && contains(*modes, "[madvise]");
}

Environment ask_for_huge_pages(const fs::path& folder) {
  // By a relative path, since LD_PRELOAD cannot hold a space or a colon.
  constexpr const char* kLibrary = "./advise_huge_pages.so";
  write_file(folder / kLibrary, advise_huge_pages_library());
  return {{"LD_PRELOAD", kLibrary}, {"GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"}};
}

}  // namespace wheelmill
