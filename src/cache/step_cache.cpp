// An entry is a zstd frame: one line of JSON, {format, key, log, sizes}, then each file's bytes.
#include "cache/step_cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "cache/zstd_stream.h"
#include "util/json.h"

namespace wheelmill {
namespace {

constexpr int kFormat = 1;

// Takes an entry's content piece by piece, and writes out the files in it.
class EntryUnpacker {
 public:
  EntryUnpacker(const std::string& key, const Strings& files, const fs::path& folder)
      : key_(key), files_(files), folder_(folder) {}

  void feed(std::string_view bytes) {
    if (!log_ && is_sound_) read_header(bytes);
    while (log_ && is_sound_ && !bytes.empty()) {
      const auto count = std::min(left_in_file_, bytes.size());
      is_sound_ = count > 0;
      current_.write(bytes.substr(0, count));
      bytes.remove_prefix(count);
      left_in_file_ -= count;
      open_next_file();
    }
  }

  // The log, if the entry was whole.
  std::optional<std::string> finish() const {
    return is_sound_ && left_in_file_ == 0 && next_file_ == files_.size() ? log_ : std::nullopt;
  }

 private:
  void read_header(std::string_view& bytes) {
    const auto end = bytes.find('\n');
    header_ += bytes.substr(0, end);
    if (end == std::string_view::npos) return;
    bytes.remove_prefix(end + 1);
    try {
      const auto header = Json::parse(header_);
      sizes_ = header.at("sizes").get<std::vector<std::size_t>>();
      log_ = header.at("log").get<std::string>();
      is_sound_ = header.at("format") == kFormat && header.at("key") == key_ &&
                  sizes_.size() == files_.size();
    } catch (const Json::exception&) {
      is_sound_ = false;
    }
    if (is_sound_) open_next_file();
  }

  void open_next_file() {
    for (; left_in_file_ == 0 && next_file_ < files_.size(); ++next_file_) {
      current_ = Descriptor::create(folder_ / files_[next_file_]);
      left_in_file_ = sizes_[next_file_];
    }
  }

  const std::string& key_;
  const Strings& files_;
  const fs::path& folder_;
  std::string header_;
  std::optional<std::string> log_;
  std::vector<std::size_t> sizes_;
  std::size_t next_file_ = 0;
  std::size_t left_in_file_ = 0;
  Descriptor current_;
  bool is_sound_ = true;
};

struct Entry {
  fs::path path;
  Bytes size;
  std::pair<std::time_t, long> used;
};

// Files that a killed writer left are among them, so they too are pruned in the end.
std::vector<Entry> list_entries(const fs::path& root) {
  std::vector<Entry> entries;
  for (const auto& bucket : list_folder(root)) {
    for (const auto& path : list_folder(bucket)) {
      struct stat status{};
      if (::stat(path.c_str(), &status) == 0) {
        entries.push_back({path, status.st_size, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
      }
    }
  }
  return entries;
}

}  // namespace

StepCache::StepCache(const fs::path& cache_dir) : root_(cache_dir / "steps") {}

fs::path StepCache::entry_path(const std::string& key) const {
  return root_ / key.substr(0, 2) / key;
}

std::optional<std::string> StepCache::restore(const std::string& key, const Strings& files,
                                              const fs::path& folder) const {
  const auto path = entry_path(key);
  const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return std::nullopt;
  const Descriptor entry(fd, path);

  EntryUnpacker unpacker(key, files, folder);
  auto log = read_zstd(entry, [&](std::string_view bytes) { unpacker.feed(bytes); })
                 ? unpacker.finish()
                 : std::nullopt;
  if (log) {
    ::futimens(entry.get(), nullptr);  // Marks it as used, for prune().
  } else {
    spdlog::warn("the cache entry {} is damaged, so its step runs again", path.string());
    for (const auto& file : files) fs::remove(folder / file);
  }
  return log;
}

void StepCache::store(const std::string& key, const Strings& files, const fs::path& folder,
                      const std::string& log) const {
  std::vector<std::size_t> sizes;
  for (const auto& file : files) sizes.push_back(fs::file_size(folder / file));
  const Json header{{"format", kFormat}, {"key", key}, {"log", log}, {"sizes", sizes}};

  AtomicFile entry(entry_path(key));
  ZstdWriter writer([&](std::string_view bytes) { entry.write(bytes); });
  writer.write(to_compact_text(header) + "\n");
  for (const auto& file : files) {
    Descriptor::open_to_read(folder / file).read_to_end([&](std::string_view bytes) {
      writer.write(bytes);
    });
  }
  writer.finish();
  entry.commit();
}

CacheSize StepCache::size() const {
  CacheSize total;
  for (const auto& entry : list_entries(root_)) {
    total = {total.entries + 1, total.bytes + entry.size};
  }
  return total;
}

CacheSize StepCache::prune(Bytes keep) const {
  auto entries = list_entries(root_);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  CacheSize removed;
  for (const auto& entry : entries) {
    keep -= entry.size;
    if (keep < 0 && ::unlink(entry.path.c_str()) == 0) {
      removed = {removed.entries + 1, removed.bytes + entry.size};
    }
  }
  return removed;
}

}  // namespace wheelmill
