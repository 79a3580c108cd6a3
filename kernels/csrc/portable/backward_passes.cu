// The memory-bound passes before and after either backward kernel.
#include "common/gradients.cuh"
#include "common/launch.cuh"

namespace wheelmill::portable {

constexpr int kPassThreads = 32 * (kPaddedRows / 16);
using PassSchedule = Schedule<kPaddedRows>;

// Computes delta = rowsum(dO * O), pads it and the log-sum-exp, and clears the sums of dQ.
template <Dtype kType, int kDim>
__global__ void __launch_bounds__(kPassThreads)
    prepare_backward_kernel(const Problem p, const Gradients g, const BackwardScratch scratch,
                            const PassSchedule schedule) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *scratch.tile_counter = 0;
  const Work work = schedule[blockIdx.x];
  const Span queries = query_span(p, work.batch);
  const int first_query = work.tile * kPaddedRows;
  if (first_query >= queries.length) return;
  const int64_t first_row = first_padded_row(p, scratch, work.batch, work.head) + first_query;

  constexpr int kLanesPerRow = 8;
  constexpr int kRowsAtOnce = kPassThreads / kLanesPerRow;
  float sums[kPaddedRows / kRowsAtOnce] = {};
#pragma unroll
  for (int i = 0; i < kPaddedRows / kRowsAtOnce; ++i) {
    const int query = first_query + i * kRowsAtOnce + threadIdx.x / kLanesPerRow;
#pragma unroll
    for (int panel = 0; panel < kDim; panel += 8 * kLanesPerRow) {
      const int column = panel + threadIdx.x % kLanesPerRow * 8;
      if (query >= queries.length || column >= p.head_dim) continue;
      const auto out = Chunk<kType>::load(row_pointer(p.out, queries, work.head, query) + column);
      sums[i] +=
          out.dot(Chunk<kType>::load(row_pointer(g.dout, queries, work.head, query) + column));
    }
  }
#pragma unroll
  for (int i = 0; i < kPaddedRows / kRowsAtOnce; ++i) {
    const int row = i * kRowsAtOnce + threadIdx.x / kLanesPerRow;
    const float delta = sum_across<kLanesPerRow>(sums[i]);
    if (threadIdx.x % kLanesPerRow != 0) continue;
    scratch.delta[first_row + row] = delta;
    if (first_query + row < queries.length) {
      *row_pointer<float>(g.delta, queries, work.head, first_query + row) = delta;
    }
  }

  if (threadIdx.x < kPaddedRows) {
    // +inf makes every weight of a row 0. Callers that merge results mark empty rows with -inf.
    const int query = first_query + threadIdx.x;
    const float lse =
        query < queries.length ? *row_pointer<float>(p.lse, queries, work.head, query) : INFINITY;
    scratch.lse_log2[first_row + threadIdx.x] = lse == -INFINITY ? INFINITY : lse * kLog2e;
  }
  for (int copy = 0; copy < scratch.copies; ++copy) {
    auto* dq =
        reinterpret_cast<float4*>(scratch.dq + copy * scratch.copy_stride + first_row * kDim);
#pragma unroll
    for (int i = 0; i < kPaddedRows * kDim / 4; i += kPassThreads) dq[i + threadIdx.x] = {};
  }
}

// Adds up the copies of dQ, scales it and rounds it.
template <Dtype kType, int kDim>
__global__ void __launch_bounds__(kPassThreads)
    finish_backward_kernel(const Problem p, const Gradients g, const BackwardScratch scratch,
                           const PassSchedule schedule) {
  // The sums that were written last are still in L2.
  const Work work = schedule[gridDim.x - 1 - blockIdx.x];
  const Span queries = query_span(p, work.batch);
  const int first_query = work.tile * kPaddedRows + warp_index() * 16;
  if (first_query >= queries.length) return;
  const int64_t row = first_padded_row(p, scratch, work.batch, work.head) + first_query;

  constexpr int kColumnsAtOnce = 64;
  for (int column = 0; column < p.head_dim; column += kColumnsAtOnce) {
    Accumulator<16, kColumnsAtOnce> dq{};
#pragma unroll 1
    for (int copy = 0; copy < scratch.copies; ++copy) {
      const float* sums = scratch.dq + copy * scratch.copy_stride;
#pragma unroll
      for (int n = 0; n < kColumnsAtOnce / 8; ++n) {
        const float4 piece = load_dq_piece(sums + dq_offset(row, column + 8 * n, kDim));
        float (&x)[4] = dq.x[0][n];
        x[0] += piece.x;
        x[1] += piece.y;
        x[2] += piece.z;
        x[3] += piece.w;
      }
    }
    store_matrix<kType>(dq, p.scale, row_pointer(g.dq, queries, work.head, first_query) + column,
                        g.dq.row_stride, queries.length - first_query, p.head_dim - column);
  }
}

template <class KernelFor>
static cudaError_t launch_pass(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                               const Gpu& gpu, KernelFor kernel_for) {
  // All heads of a row go together, as they lie together in memory.
  const PassSchedule schedule(p.queries, p.batch, p.heads, p.heads);
  return with_dtype(p, [&](auto type) {
    return with_head_dim(p, [&](auto dim) {
      return launch(kernel_for(type, dim), {schedule.size(), kPassThreads}, gpu, p, g, scratch,
                    schedule);
    });
  });
}

cudaError_t prepare_backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                             const Gpu& gpu) {
  return launch_pass(p, g, scratch, gpu, [](auto type, auto dim) {
    return &prepare_backward_kernel<decltype(type)::value, decltype(dim)::value>;
  });
}

cudaError_t finish_backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                            const Gpu& gpu) {
  return launch_pass(p, g, scratch, gpu, [](auto type, auto dim) {
    return &finish_backward_kernel<decltype(type)::value, decltype(dim)::value>;
  });
}

}  // namespace wheelmill::portable
