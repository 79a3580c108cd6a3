// Preloaded into compilers. gcc and cicc map their heaps themselves, out of malloc's sight.
#include <linux/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr long kFailed = -1;

}  // namespace

// The address is returned as the kernel gives it, which is how a pointer is returned too.
extern "C" long mmap(void* wanted, size_t size, int access, int flags, int fd, off_t offset) {
  const long address = syscall(SYS_mmap, wanted, size, access, flags, fd, offset);
  if (address != kFailed && (flags & MAP_ANONYMOUS) != 0 && size >= kHugePage) {
    syscall(SYS_madvise, address, size, MADV_HUGEPAGE);
  }
  return address;
}

extern "C" [[gnu::alias("mmap")]] decltype(mmap) mmap64;
