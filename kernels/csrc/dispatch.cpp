#include "dispatch.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace wheelmill {
namespace {

#ifdef WHEELMILL_HOPPER
constexpr bool kHopperBuilt = true;
#else
constexpr bool kHopperBuilt = false;
#endif

std::atomic<Path> chosen_path = Path::automatic;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// TMA finds a ragged sequence by counting rows from the start of the tensor.
bool countable_in_rows(const Strided& tensor, const Sequences& side) {
  if (!side.ragged || tensor.batch_stride == 0) return true;
  return tensor.row_stride > 0 && tensor.batch_stride % tensor.row_stride == 0 &&
         tensor.batch_stride / tensor.row_stride * side.entries + side.rows < kUnbounded;
}

bool suits_hopper(const Problem& p, const Gpu& gpu) {
  return gpu.capability == 90 && chosen_path == Path::automatic && !has_score_options(p) &&
         p.cache.pages == nullptr && p.queries.rows > 0 && p.keys.rows > 0 &&
         countable_in_rows(p.k, p.keys) && countable_in_rows(p.v, p.keys);
}

// Up to this length, packed queries read the keys no more often than a tile for each head would.
bool suits_decode(const Problem& p, int splits) {
  return p.dropout.state == nullptr &&
         (splits > 1 || p.queries.max_length <= portable::kDecodeRows);
}

// The fewest splits that load all multiprocessors about evenly. One block each fills the bus.
int choose_splits(const Problem& p, const Gpu& gpu) {
  constexpr int kLeastKeysPerSplit = 256;
  constexpr double kFullEnough = 0.9;
  const std::int64_t row_tiles = divide_up(p.queries.max_length * p.group, portable::kDecodeRows);
  const auto blocks = static_cast<double>(row_tiles * p.batch * p.kv_heads);

  const int visible = std::min(p.keys.max_length, p.window_left + p.queries.max_length);
  const int most = std::clamp(visible / kLeastKeysPerSplit, 1, kMaxSplits);

  int best = 1;
  double best_fill = 0;
  for (int splits = 1; splits <= most && best_fill < kFullEnough; ++splits) {
    const double waves = blocks * splits / gpu.multiprocessors;
    const double fill = waves / std::ceil(waves);
    if (fill > best_fill) {
      best = splits;
      best_fill = fill;
    }
  }
  return best;
}

// Ordered sums give each copy of dQ to one block, so it takes several copies to fill the GPU.
int choose_dq_copies(const Problem& p, const Gpu& gpu) {
  const std::int64_t to_fill = gpu.multiprocessors / (p.batch * p.kv_heads);
  const std::int64_t useful = divide_up(p.keys.max_length, kPaddedRows);
  return static_cast<int>(std::max<std::int64_t>(std::min(to_fill, useful), 1));
}

std::int64_t padded_rows_per_head(const Problem& p) {
  const std::int64_t slots = p.queries.starts == nullptr
                                 ? p.batch * divide_up(p.queries.max_length, kPaddedRows)
                                 : p.batch + p.queries.rows / kPaddedRows;
  return slots * kPaddedRows;
}

cudaError_t run_backward_kernel(const Problem& p, const Gradients& g,
                                const BackwardScratch& scratch, const Gpu& gpu) {
  const bool half = p.dtype == Dtype::fp16;
  if constexpr (kHopperBuilt) {
    if (suits_hopper(p, gpu) && !scratch.ordered) {
      return (half ? hopper::backward<Dtype::fp16> : hopper::backward<Dtype::bf16>)(p, g, scratch,
                                                                                    gpu);
    }
  }
  return (half ? portable::backward<Dtype::fp16> : portable::backward<Dtype::bf16>)(p, g, scratch,
                                                                                    gpu);
}

}  // namespace

Path exchange_path(Path path) { return chosen_path.exchange(path); }

cudaError_t describe_gpu(int device, cudaStream_t stream, Gpu& gpu) {
  // A new thread has no context until this, and the driver needs one to make tensor maps.
  cudaError_t error = cudaSetDevice(device);
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    if (error == cudaSuccess) error = cudaDeviceGetAttribute(&value, which, device);
    return value;
  };
  gpu = {.capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                       attribute(cudaDevAttrComputeCapabilityMinor),
         .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
         .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
         .stream = stream};
  if (chosen_path == Path::compact) gpu.shared_bytes = kSmallestSharedBytes;
  return error;
}

cudaError_t run_forward(const Problem& p, int splits, const Gpu& gpu, const Allocate& allocate) {
  if (suits_decode(p, splits)) {
    if (splits == 0) splits = choose_splits(p, gpu);
    void* scratch = splits > 1 ? allocate(portable::decode_scratch_bytes(p, splits)) : nullptr;
    return portable::decode(p, splits, scratch, gpu);
  }
  const bool half = p.dtype == Dtype::fp16;
  if constexpr (kHopperBuilt) {
    if (suits_hopper(p, gpu)) {
      int* counter = has_uneven_tiles(p) ? static_cast<int*>(allocate(sizeof(int))) : nullptr;
      return (half ? hopper::forward<Dtype::fp16> : hopper::forward<Dtype::bf16>)(p, counter, gpu);
    }
  }
  return (half ? portable::forward<Dtype::fp16> : portable::forward<Dtype::bf16>)(p, gpu);
}

cudaError_t run_backward(const Problem& p, const Gradients& g, bool deterministic, const Gpu& gpu,
                         const Allocate& allocate) {
  BackwardScratch scratch{.rows_per_head = padded_rows_per_head(p),
                          .copies = deterministic ? choose_dq_copies(p, gpu) : 1,
                          .ordered = deterministic};
  const std::int64_t rows = scratch.rows_per_head * p.heads;
  scratch.copy_stride = rows * kernel_head_dim(p.head_dim);
  const std::int64_t floats = scratch.copies * scratch.copy_stride + 2 * rows;
  scratch.dq = static_cast<float*>(allocate(floats * sizeof(float) + sizeof(int)));
  scratch.lse_log2 = scratch.dq + scratch.copies * scratch.copy_stride;
  scratch.delta = scratch.lse_log2 + rows;
  scratch.tile_counter = reinterpret_cast<int*>(scratch.delta + rows);

  cudaError_t error = portable::prepare_backward(p, g, scratch, gpu);
  if (error == cudaSuccess) error = run_backward_kernel(p, g, scratch, gpu);
  if (error == cudaSuccess) error = portable::finish_backward(p, g, scratch, gpu);
  return error;
}

}  // namespace wheelmill
