// Preloaded into gcc's preprocessor, which looks for each header by opening it. For every attempt,
// stdout gets '+' or '-', the path, and a NUL.
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

extern "C" int open(char* path, int flags, unsigned mode) {
  const auto fd = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  // The g++ in front of it may be a script, which has uses of its own for stdout.
  if ((flags & O_ACCMODE) == O_RDONLY &&
      std::strcmp(program_invocation_short_name, "cc1plus") == 0) {
    char sign = fd < 0 ? '-' : '+';
    const std::array<iovec, 2> record{{{&sign, 1}, {path, std::strlen(path) + 1}}};
    // A trace with a gap would be worse than a failure, after which the compile runs whole.
    if (writev(STDOUT_FILENO, record.data(), record.size()) < 0) _exit(1);
  }
  return fd;
}

extern "C" [[gnu::alias("open")]] decltype(open) open64;
