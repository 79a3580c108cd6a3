#include <zip.h>

#include <algorithm>

#include "input.h"
#include "inspect/audit.h"

using namespace wheelmill;

namespace {

constexpr std::string_view kSeparator = "\n--\n";

std::string_view take_part(std::string_view& input) {
  const auto part = input.substr(0, input.find(kSeparator));
  input.remove_prefix(std::min(part.size() + kSeparator.size(), input.size()));
  return part;
}

// Checksums stop most mutations of an archive at the door. So an input that is no archive is taken
// as a wheel's name and members, and packed properly.
fs::path pack(std::string_view input) {
  std::string name(take_part(input).substr(0, 200));
  std::erase_if(name, [](char c) { return c == '/' || c == '\0'; });
  auto file = fresh_path("x" + name + ".whl");
  auto* archive = zip_open(file.c_str(), ZIP_CREATE, nullptr);
  for (const auto* member : {"x-1.dist-info/METADATA", "x-1.dist-info/WHEEL",
                             "x-1.dist-info/RECORD", "x.cpython-312-x86_64-linux-gnu.so"}) {
    const auto content = take_part(input);
    auto* source = zip_source_buffer(archive, content.data(), content.size(), 0);
    const auto index = static_cast<zip_uint64_t>(zip_file_add(archive, member, source, 0));
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  zip_close(archive);
  return file;
}

fs::path copy(std::string_view archive) {
  auto file = fresh_path("x-1+cu130torch2.9cxx11abitrue.sm80-py3-none-manylinux_2_28_x86_64.whl");
  write_file(file, archive);
  return file;
}

}  // namespace

// Whatever the bytes, the audit answers with findings, and throws nothing.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto input = as_text(data, size);
  const auto file = input.starts_with("PK") ? copy(input) : pack(input);
  for (const auto& finding : audit_wheel(file)) to_text(finding);
  fs::remove(file);
  return 0;
}
