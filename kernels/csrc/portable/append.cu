// Writes new keys and values into a cache, rotating the keys and the queries on the way.
#include <algorithm>

#include "common/launch.cuh"
#include "common/sequence.cuh"

namespace wheelmill::portable {

constexpr int kAppendThreads = 256;

// Eight columns of a row, turned by the angles of `position`.
template <Dtype kType>
WHEELMILL_DEVICE Chunk<kType> rotated(const Element* row, int column, const Append& fresh,
                                      int position) {
  const auto own = Chunk<kType>::load(row + column);
  if (column >= fresh.rotary_dim) return own;

  const int half = fresh.rotary_dim / 2;
  const int64_t angles = int64_t{min(position, fresh.rotary_positions - 1)} * half;
  const Element* cos = static_cast<const Element*>(fresh.cos) + angles;
  const Element* sin = static_cast<const Element*>(fresh.sin) + angles;
  const auto far = Chunk<kType>::load(row + (column + half) % fresh.rotary_dim);
  Chunk<kType> result;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int angle = fresh.interleaved ? (column + i) / 2 : column % half + i;
    const bool leads = fresh.interleaved ? i % 2 == 0 : column < half;
    const float partner = fresh.interleaved ? own.x[i ^ 1] : far.x[i];
    result.x[i] = own.x[i] * to_float<kType>(cos[angle]) +
                  (leads ? -partner : partner) * to_float<kType>(sin[angle]);
  }
  return result;
}

// A block takes one token of one sequence.
template <Dtype kType>
__global__ void __launch_bounds__(kAppendThreads)
    append_kernel(const Problem p, const Append fresh, int tokens) {
  const int batch = blockIdx.x / tokens;
  const int token = blockIdx.x % tokens;
  const int old_length = p.cache.lengths[batch];
  const int position = old_length + token;
  const int chunks = p.head_dim / 8;
  const Span incoming{batch, 0, tokens};

  if (token < p.cache.appended && position >= 0 && position < p.keys.max_length) {
    const Span cache = key_span(p, batch);
    for (int i = threadIdx.x; i < p.kv_heads * chunks; i += kAppendThreads) {
      const int head = i / chunks;
      const int column = i % chunks * 8;
      rotated<kType>(row_pointer(fresh.k, incoming, head, token), column, fresh, position)
          .store(cache_pointer(p.k, p.cache, batch, cache, head, position) + column);
      Chunk<kType>::load(row_pointer(fresh.v, incoming, head, token) + column)
          .store(cache_pointer(p.v, p.cache, batch, cache, head, position) + column);
    }
  }
  if (fresh.rotary_dim > 0 && token < p.queries.max_length) {
    for (int i = threadIdx.x; i < p.heads * chunks; i += kAppendThreads) {
      const int head = i / chunks;
      const int column = i % chunks * 8;
      rotated<kType>(row_pointer(p.q, incoming, head, token), column, fresh,
                     fresh.queries_advance ? position : old_length)
          .store(row_pointer(fresh.rotated_q, incoming, head, token) + column);
    }
  }
}

cudaError_t append(const Problem& p, const Append& fresh, const Gpu& gpu) {
  const int tokens = std::max(p.cache.appended, fresh.rotary_dim > 0 ? p.queries.max_length : 0);
  return with_dtype(p, [&](auto type) {
    return launch(append_kernel<decltype(type)::value>, {int64_t{p.batch} * tokens, kAppendThreads},
                  gpu, p, fresh, tokens);
  });
}

}  // namespace wheelmill::portable
