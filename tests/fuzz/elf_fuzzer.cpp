#include "input.h"
#include "inspect/platform.h"
#include "inspect/symbols.h"
#include "util/error.h"

using namespace wheelmill;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto file = fresh_path("library.so");
  write_file(file, as_text(data, size));
  try {
    if (const auto library = read_elf(file, "library.so", ElfDetail::kLinkageAndDeviceCode)) {
      earned_platform_tag(ElfFiles{*library});
      check_torch_symbols(*library, {&*library}, "torch");
    }
  } catch (const Error& refusal) {
    if (refusal.code() != "damaged-library") throw;
  }
  return 0;
}
