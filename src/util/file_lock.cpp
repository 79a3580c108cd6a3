#include "util/file_lock.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "util/files.h"
#include "util/stop.h"

namespace wheelmill {

FileLock::FileLock(const fs::path& path) {
  using namespace std::chrono_literals;
  constexpr int kTriesBeforeNotice = 50;

  make_directories(path.parent_path());
  file_ = Descriptor::open(path, O_RDWR | O_CREAT);  // NFSv4 locks need a writable descriptor.
  for (int tries = 0; ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK && errno != EINTR) {
      spdlog::warn("{} cannot be locked: do not use it from two runs at once", path.string());
      return;
    }
    if (tries == kTriesBeforeNotice) {
      spdlog::info("waiting for {}, held by {}", path.string(), try_read_file(path).value_or("?"));
    }
    // A run that is winding down still has its last changes to save.
    if (tries > kTriesBeforeNotice) throw_if_stopped();
    std::this_thread::sleep_for(20ms);
  }
  utsname host{};
  ::uname(&host);
  if (::ftruncate(file_.get(), 0) == 0) {
    file_.write(fmt::format("process {} on {}", ::getpid(), host.nodename));
  }
}

bool FileLock::is_abandoned(const fs::path& path) {
  const int fd = ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (fd < 0) return false;
  const Descriptor file(fd, path.string());
  // An empty file's creator has not taken the lock yet.
  return ::lseek(fd, 0, SEEK_END) > 0 && ::flock(fd, LOCK_EX | LOCK_NB) == 0;
}

}  // namespace wheelmill
