// Which head dims have kernels, and the tiles of each. The kernels and the planner both read this.
#pragma once

#include <numeric>

#include "params.h"

namespace wheelmill {

// A problem with smaller dims than its kernel is padded with zeros as it is loaded.
struct HeadDims {
  int key;
  int value;

  constexpr bool operator==(const HeadDims&) const = default;
};

struct Tile {
  int queries;
  int keys;
};

// Every kind of kernel exists for head dims 64, 128 and 256.
constexpr int basic_head_dim(const Problem& p) {
  const int dim = p.head_dim > p.value_dim ? p.head_dim : p.value_dim;
  if (dim <= 64) return 64;
  return dim <= 128 ? 128 : 256;
}

// It is true unless a score is the dot product times a positive scale, perhaps capped.
constexpr bool has_rare_options(const Problem& p) {
  return p.alibi_slopes != nullptr || p.dropout.state != nullptr || p.scale <= 0;
}

// Compute capabilities 8.6, 8.9 and 12.0 give a block this much, the least of any supported GPU.
inline constexpr int kSmallestSharedBytes = 99 * 1024;

namespace portable {

// A block of the decode kernel takes this many rows: queries times the heads of a group.
inline constexpr int kDecodeRows = 16;

constexpr std::int64_t decode_row_tiles(const Problem& p) {
  return (std::int64_t{p.queries.max_length} * p.group + kDecodeRows - 1) / kDecodeRows;
}

inline constexpr int kDecodeKeys = 16;
inline constexpr int kDecodeStages = 2;

// Padded to 256, these dims would leave too few bytes in flight.
inline constexpr HeadDims kUnequalDecodeDims{192, 128};

constexpr HeadDims decode_dims(const Problem& p) {
  const int basic = basic_head_dim(p);
  const auto [key, value] = kUnequalDecodeDims;
  const bool unequal = basic > value && p.head_dim <= key && p.value_dim <= value;
  return unequal ? kUnequalDecodeDims : HeadDims{basic, basic};
}

constexpr int decode_warps(HeadDims dims) { return 512 / dims.value; }

// A block asks for this many keys at once, so it gains nothing from having fewer.
constexpr int decode_keys_in_flight(HeadDims dims) {
  return decode_warps(dims) * kDecodeStages * kDecodeKeys;
}

// General kernels take all options, and pay for their registers with small tiles.
constexpr bool needs_general_forward(const Problem& p) {
  return has_rare_options(p) || p.softcap > 0 || p.cache.pages != nullptr;
}

constexpr Tile forward_tile(int dim, bool general) {
  if (general) return {64, dim == 256 ? 32 : 64};
  return {dim == 256 ? 64 : 128, dim == 64 ? 128 : 64};
}

// The fast backward kernels need this much, which 8.0, 9.0 and 10.0 have.
inline constexpr int kFastBackwardBytes = 160 * 1024;

constexpr bool needs_general_backward(const Problem& p, int shared_bytes) {
  return has_rare_options(p) || p.softcap > 0 || shared_bytes < kFastBackwardBytes;
}

constexpr Tile backward_tile(int dim, bool general) {
  if (dim == 64) return {general ? 64 : 128, 128};
  if (dim == 128) return {64, general ? 64 : 128};
  return general ? Tile{32, 32} : Tile{64, 64};
}

}  // namespace portable

namespace hopper {

inline constexpr int kSharedBytes = 227 * 1024;
inline constexpr HeadDims kLatentDims{64, 512};

constexpr HeadDims head_dims(const Problem& p) {
  if (p.qv.data != nullptr) return kLatentDims;
  const int basic = basic_head_dim(p);
  if (p.softcap <= 0 && p.dtype != Dtype::e4m3 && basic > 64) {
    constexpr HeadDims kBetween[] = {{96, 96}, {128, 128}, {192, 128}, {192, 192}};
    for (const HeadDims dims : kBetween) {
      if (p.head_dim <= dims.key && p.value_dim <= dims.value) return dims;
    }
  }
  return {basic, basic};
}

constexpr Tile forward_tile(HeadDims dims, Dtype dtype) {
  if (dims == kLatentDims) return {64, 64};
  // With rows this short, a softmax takes as long as its products, and needs a third warpgroup.
  if (dims.key <= (dtype == Dtype::e4m3 ? 128 : 64)) return {192, 128};
  if (dims.value <= 128 || dtype == Dtype::e4m3) return {128, 128};
  return {128, dims.value == 192 ? 96 : 64};
}

constexpr Tile backward_tile(HeadDims dims, bool softcap) {
  return {dims.key == 64 && !softcap ? 128 : 64, dims.value <= 128 ? 128 : 64};
}

// TMA finds a ragged sequence by counting rows from the start of the tensor.
constexpr bool countable_in_rows(const Strided& tensor, const Sequences& side) {
  if (side.rows == 0) return false;
  if (!side.ragged || tensor.batch_stride == 0) return true;
  return tensor.row_stride > 0 && tensor.batch_stride % tensor.row_stride == 0 &&
         tensor.batch_stride / tensor.row_stride * side.entries + side.rows < kUnbounded;
}

// TMA takes this many keys at a time: a whole tile, or as many as never straddle a page. With 0,
// the keys are gathered row by row with cp.async.
constexpr int keys_per_box(const Problem& p, int tile_keys) {
  constexpr int kSmallestBox = 16;
  const int keys = std::gcd(tile_keys, p.cache.page_size.value);
  const bool countable = countable_in_rows(p.k, p.keys) && countable_in_rows(p.v, p.keys);
  return countable && keys >= kSmallestBox ? keys : 0;
}

}  // namespace hopper
}  // namespace wheelmill
