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
namespace {

fs::path lease_of(const fs::path& lock) { return lock.native() + ".lease"; }

}  // namespace

FileLock::FileLock(const fs::path& path) {
  using namespace std::chrono_literals;
  constexpr int kTriesBeforeNotice = 50;

  make_directories(path.parent_path());
  file_ = Descriptor::open(path, O_RDWR | O_CREAT);  // NFSv4 locks need a writable descriptor.
  for (int tries = 0; !try_to_take(path); ++tries) {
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

bool FileLock::try_to_take(const fs::path& path) {
  if (!lease_) {
    if (::flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno == EWOULDBLOCK || errno == EINTR) return false;
    lease_.emplace(lease_of(path));
  }
  return lease_->try_to_take();
}

bool FileLock::is_abandoned(const fs::path& path) {
  if (is_file(lease_of(path))) return false;  // Locks may work for us, and not for its holder.
  const int fd = ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (fd < 0) return false;
  const Descriptor file(fd, path.string());
  // An empty file's creator has not taken the lock yet.
  return ::lseek(fd, 0, SEEK_END) > 0 && ::flock(fd, LOCK_EX | LOCK_NB) == 0;
}

Descriptor mark_in_use(const fs::path& path) {
  // One who may only read the folder can do no harm there, and goes unmarked.
  const int fd = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (fd < 0) return {};
  ::flock(fd, LOCK_SH);
  return {fd, path};
}

std::optional<Descriptor> claim_if_unused(const fs::path& path) {
  auto file = Descriptor::open(path, O_RDWR | O_CREAT);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return std::nullopt;
  return file;
}

}  // namespace wheelmill
