#include "util/lease.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <random>

#include "util/files.h"

namespace wheelmill {
namespace {

constexpr std::chrono::milliseconds kBeat{500};
constexpr std::chrono::seconds kStaleAfter{6};

// Content, not the file's time: hosts' clocks differ, and NFS caches times.
void beat_until(const std::stop_token& stop, const Descriptor& file) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  std::random_device random;
  do {
    const auto beat = fmt::format("{:08x}", random());
    if (::pwrite(file.get(), beat.data(), beat.size(), 0) > 0) ::fdatasync(file.get());
  } while (!never.wait_for(lock, stop, kBeat, [&] { return stop.stop_requested(); }));
}

}  // namespace

Lease::~Lease() {
  if (!heartbeat_.joinable()) return;
  heartbeat_ = {};
  ::unlink(file_.c_str());
}

bool Lease::try_to_take() {
  const int fd = ::open(file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0 && errno == EEXIST) {
    break_if_stale();
    return false;
  }
  heartbeat_ = std::jthread(beat_until, Descriptor(fd, file_));
  return true;
}

void Lease::break_if_stale() {
  const auto now = std::chrono::steady_clock::now();
  const auto beat = try_read_file(file_);
  if (beat != last_seen_) {
    last_seen_ = beat.value_or("");
    last_change_ = now;
  } else if (now - last_change_ > kStaleAfter) {
    ::unlink(file_.c_str());
    last_change_ = now;
  }
}

}  // namespace wheelmill
