// The host entry point of every kernel. dispatch.cpp chooses among them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "params.h"

namespace wheelmill {

struct Gpu {
  int capability = 0;  // 86 for compute capability 8.6
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that one block may use
  cudaStream_t stream = nullptr;
};

// What compute capabilities 8.6, 8.9 and 12.0 give a block: the least of any supported GPU.
inline constexpr int kSmallestSharedBytes = 99 * 1024;

// True unless a score is the dot product times a positive scale, with no dropout after it.
inline bool has_score_options(const Problem& p) {
  return p.softcap > 0 || p.alibi_slopes != nullptr || p.dropout.state != nullptr || p.scale <= 0;
}

// Whether some tiles of queries take longer than others.
inline bool has_uneven_tiles(const Problem& p) {
  return p.window_left != kUnbounded || p.window_right != kUnbounded || p.keys.ragged;
}

namespace portable {

// Queries of one key head that a block of the decode kernel takes.
inline constexpr int kDecodeRows = 16;

template <Dtype>
cudaError_t forward(const Problem& p, const Gpu& gpu);
template <Dtype>
cudaError_t backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                     const Gpu& gpu);

std::size_t decode_scratch_bytes(const Problem& p, int splits);
cudaError_t decode(const Problem& p, int splits, void* scratch, const Gpu& gpu);

cudaError_t prepare_backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                             const Gpu& gpu);
cudaError_t finish_backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                            const Gpu& gpu);
cudaError_t append(const Problem& p, const Append& fresh, const Gpu& gpu);
cudaError_t probabilities(const Problem& p, const Strided& result, const Gpu& gpu);

}  // namespace portable

namespace hopper {

// Blocks share out the tiles through `counter`, one int of scratch, or in turn if it is null.
template <Dtype>
cudaError_t forward(const Problem& p, int* counter, const Gpu& gpu);
template <Dtype>
cudaError_t backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                     const Gpu& gpu);

}  // namespace hopper
}  // namespace wheelmill
