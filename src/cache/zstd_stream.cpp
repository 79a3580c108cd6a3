#include "cache/zstd_stream.h"

#include <zstd.h>

#include <array>

#include "util/error.h"

namespace wheelmill {

ZstdWriter::ZstdWriter(ChunkSink sink)
    : sink_(std::move(sink)), context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

void ZstdWriter::compress(std::string_view bytes, bool is_last) {
  std::array<char, 1 << 16> buffer;
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  std::size_t unflushed = 0;
  do {
    ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
    unflushed =
        ZSTD_compressStream2(context_.get(), &out, &in, is_last ? ZSTD_e_end : ZSTD_e_continue);
    if (ZSTD_isError(unflushed) != 0) throw Error(ZSTD_getErrorName(unflushed));
    sink_({buffer.data(), out.pos});
  } while (is_last ? unflushed > 0 : in.pos < in.size);
}

bool read_zstd(const Descriptor& file, const ChunkSink& sink) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::array<char, 1 << 16> buffer;
  std::size_t still_needed = 1;
  file.read_to_end([&](std::string_view chunk) {
    // zstd holds back the frame's last byte until all output is flushed, so this loop misses none.
    ZSTD_inBuffer in{chunk.data(), chunk.size(), 0};
    while (in.pos < in.size && ZSTD_isError(still_needed) == 0) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      still_needed = ZSTD_decompressStream(context.get(), &out, &in);
      sink({buffer.data(), out.pos});
    }
  });
  return still_needed == 0;
}

}  // namespace wheelmill
