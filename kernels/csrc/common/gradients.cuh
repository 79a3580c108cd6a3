// How gradients leave a backward kernel.
//
// A block holds all of its dK and dV, but every key tile adds to dQ. Those fp32 sums are kept in
// register order: for each 16 rows, for each 8 columns, the 128 values of one warp. Every access is
// then a run of 512 bytes, and 16 rows of a tile are one contiguous slab.
#pragma once

#include "common/fragment.cuh"
#include "common/schedule.cuh"

namespace wheelmill {

// The index of a sequence's first query in the arrays of BackwardScratch.
WHEELMILL_DEVICE int64_t first_padded_row(const Problem& p, const BackwardScratch& scratch,
                                          int batch, int head) {
  return head * scratch.rows_per_head +
         int64_t{first_slot(p.queries, batch, kPaddedRows)} * kPaddedRows;
}

// `row` is a multiple of 16 and `column` of 8.
WHEELMILL_DEVICE int64_t dq_offset(int64_t row, int column, int dim) {
  return row * dim + column * 16;
}

// Compute capability 9.0 adds four floats at once. Before it, adjacent lanes take adjacent floats.
WHEELMILL_DEVICE void add_dq_piece(float* piece, const float (&x)[4]) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.relaxed.gpu.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(
                   __cvta_generic_to_global(piece + lane_index() * 4)),
               "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) atomicAdd(piece + i * 32 + lane_index(), x[i]);
#endif
}

WHEELMILL_DEVICE float4 load_dq_piece(const float* piece) {
#if __CUDA_ARCH__ >= 900
  return reinterpret_cast<const float4*>(piece)[lane_index()];
#else
  piece += lane_index();
  return {piece[0], piece[32], piece[64], piece[96]};
#endif
}

template <int kDim, int kRows, int kColumns>
WHEELMILL_DEVICE void add_dq(float* corner, const Accumulator<kRows, kColumns>& dq) {
#pragma unroll
  for (int m = 0; m < kRows / 16; ++m) {
#pragma unroll
    for (int n = 0; n < kColumns / 8; ++n) {
      add_dq_piece(corner + dq_offset(16 * m, 8 * n, kDim), dq.x[m][n]);
    }
  }
}

// Writes a warp's part of dK and dV, whose corner is at `key` and `column`.
template <Dtype kType, class Sum>
WHEELMILL_DEVICE void store_key_gradients(const Problem& p, const Gradients& g, Span keys,
                                          int kv_head, int key, int column, Sum& dk, Sum& dv) {
  const auto store = [&](Sum& sum, const Strided& tensor, float scale) {
    store_matrix<kType>(sum, scale, row_pointer(tensor, keys, kv_head, key) + column,
                        tensor.row_stride, keys.length - key, p.head_dim - column);
  };
  store(dk, g.dk, p.scale);
  store(dv, g.dv, p.dropout.keep_scale);
}

}  // namespace wheelmill
