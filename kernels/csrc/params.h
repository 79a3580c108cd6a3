// What the kernels are told. Plain data, so that they depend on CUDA alone and not on torch.
#pragma once

#include <cstdint>

namespace wheelmill {

enum class Dtype : std::uint8_t { fp16, bf16 };

// A window bound that hides nothing, and still leaves room to add a position to it.
inline constexpr int kUnbounded = 1 << 30;

// A (batch, row, head, column) tensor with adjacent columns. Strides count elements.
// Rows of 16-bit tensors start on 16-byte boundaries.
struct Strided {
  void* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t head_stride = 0;
};

// The query side or the key side of a batch.
struct Sequences {
  const int* starts = nullptr;  // batch + 1 row offsets if sequences are packed end to end
  int max_length = 0;
  int rows = 0;         // the size of the tensor's row dimension
  int entries = 0;      // and of its batch dimension
  bool ragged = false;  // whether sequences may start or end in the middle of those rows
};

// Where keys and values lie in a cache. Each array is optional and has one entry a sequence.
struct Cache {
  const int* lengths = nullptr;
  const int* left_padding = nullptr;
  const int* entries = nullptr;  // the batch entry of the cache that a sequence uses
  const int* pages = nullptr;    // with this, the batch dimension of k and v counts pages
  std::int64_t pages_stride = 0;
  int page_size = 0;
  int appended = 0;  // keys beyond `lengths`
};

struct Dropout {
  const std::int64_t* state = nullptr;  // seed and offset; null for no dropout
  std::uint32_t threshold = 0;          // a 16-bit draw below this drops its element
  float keep_scale = 1;
};

struct Problem {
  Dtype dtype = Dtype::fp16;
  Strided q, k, v, out;
  Strided lse;  // float, one column
  int batch = 0;
  int heads = 0;
  int kv_heads = 0;
  int group = 0;     // heads / kv_heads
  int head_dim = 0;  // a multiple of 8
  Sequences queries, keys;
  Cache cache;
  int window_left = kUnbounded;
  int window_right = kUnbounded;
  float scale = 1;
  float softcap = 0;
  const float* alibi_slopes = nullptr;
  std::int64_t alibi_batch_stride = 0;
  const float* sinks = nullptr;
  Dropout dropout;
};

struct Gradients {
  Strided dout, dq, dk, dv;
  Strided delta;  // float, laid out like lse: receives the row sums of dout * out
};

// The backward pass pads each sequence to this many queries, so that no tile needs a bounds check.
inline constexpr int kPaddedRows = 128;

// Scratch arrays of the backward pass, indexed by (head, padded row).
struct BackwardScratch {
  float* lse_log2 = nullptr;
  float* delta = nullptr;
  float* dq = nullptr;          // `copies` accumulators, in the order of common/gradients.cuh
  int* tile_counter = nullptr;  // for persistent blocks
  std::int64_t rows_per_head = 0;
  std::int64_t copy_stride = 0;
  int copies = 1;
  bool ordered = false;  // one block owns each copy of a head, which fixes the order of its sums
};

// New keys and values for a cache, and the queries that are rotated along with them.
struct Append {
  Strided k, v, rotated_q;
  const void* cos = nullptr;
  const void* sin = nullptr;
  int rotary_dim = 0;
  int rotary_positions = 0;
  bool interleaved = false;
  bool queries_advance = false;  // else every query takes the position of the first new key
};

// Kernels exist for these head dims; a smaller one is padded with zeros as it is loaded.
constexpr int kernel_head_dim(int head_dim) {
  if (head_dim <= 64) {
    return 64;
  }
  return head_dim <= 128 ? 128 : 256;
}

}  // namespace wheelmill
