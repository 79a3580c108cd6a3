#include "wheel/zip_writer.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "util/error.h"
#include "util/stop.h"

namespace wheelmill {
namespace {

// Level 9, libzip's default, takes several times as long for a percent or two.
constexpr int kCompressionLevel = 6;

struct DosTime {
  zip_uint16_t time;
  zip_uint16_t date;
};

DosTime to_dos_time(std::time_t timestamp) {
  constexpr std::time_t kEndOf2107 = 4354819199;
  timestamp = std::clamp(timestamp, kZipEpoch, kEndOf2107);
  std::tm utc{};
  gmtime_r(&timestamp, &utc);
  return {static_cast<zip_uint16_t>(utc.tm_hour << 11 | utc.tm_min << 5 | utc.tm_sec / 2),
          static_cast<zip_uint16_t>((utc.tm_year - 80) << 9 | (utc.tm_mon + 1) << 5 | utc.tm_mday)};
}

bool add_member(zip_t* archive, const Member& member, DosTime modified) {
  const auto* text = std::get_if<std::string>(&member.content);
  zip_source_t* source =
      text != nullptr ? zip_source_buffer(archive, text->data(), text->size(), 0)
                      : zip_source_file(archive, std::get<fs::path>(member.content).c_str(), 0, -1);
  const auto added =
      source == nullptr ? -1 : zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (added < 0) {
    zip_source_free(source);
    return false;
  }
  const auto index = static_cast<zip_uint64_t>(added);
  const zip_uint32_t mode = S_IFREG | (member.executable ? 0755U : 0644U);
  return zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, kCompressionLevel) == 0 &&
         zip_file_set_dostime(archive, index, modified.time, modified.date, 0) == 0 &&
         zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX, mode << 16) == 0;
}

[[noreturn]] void throw_zip_error(zip_t* archive, const std::string& subject) {
  throw_if_stopped();
  errno = zip_error_code_system(zip_get_error(archive));
  if (errno == ENOSPC || errno == EDQUOT) throw_errno("write", subject);
  throw Error(fmt::format("cannot write {}: {}", subject, zip_strerror(archive)));
}

}  // namespace

void write_zip(const fs::path& file, const Members& members, std::time_t timestamp) {
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw_errno("create", file.string());
  zip_register_cancel_callback_with_state(
      archive.get(), [](zip_t*, void*) { return stop_requested() ? 1 : 0; }, nullptr, nullptr);
  for (const auto& member : members) {
    if (!add_member(archive.get(), member, to_dos_time(timestamp))) {
      throw_zip_error(archive.get(), fmt::format("{} into {}", member.name, file.string()));
    }
  }
  if (zip_close(archive.get()) != 0) throw_zip_error(archive.get(), file.string());
  [[maybe_unused]] const auto* freed_by_close = archive.release();
}

}  // namespace wheelmill
