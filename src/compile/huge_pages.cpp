#include "compile/huge_pages.h"

#include "util/text.h"

// preload/advise_huge_pages.cpp, built. Inside the program, it is wherever the program is.
asm(".pushsection .rodata\n"
    ".globl advice_library_start, advice_library_end\n"
    "advice_library_start: .incbin \"" WHEELMILL_ADVICE_LIBRARY
    "\"\n"
    "advice_library_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char advice_library_start[], advice_library_end[];

namespace wheelmill {

bool huge_pages_need_asking(const Machine& machine) {
  const auto modes = try_read_file(machine.root / "sys/kernel/mm/transparent_hugepage/enabled");
  return modes && contains(*modes, "[madvise]");
}

Environment ask_for_huge_pages(const fs::path& folder) {
  // By a relative path, since LD_PRELOAD cannot hold a space or a colon.
  constexpr const char* kLibrary = "./advise_huge_pages.so";
  write_file(folder / kLibrary, {advice_library_start, advice_library_end});
  return {{"LD_PRELOAD", kLibrary}, {"GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"}};
}

}  // namespace wheelmill
