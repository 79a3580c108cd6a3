// Copies by the tensor memory accelerator.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <utility>

#include "async/cp_async.cuh"
#include "async/pipeline.cuh"
#include "common/sequence.cuh"

namespace wheelmill {

struct LoadOptions {
  Reuse reuse = Reuse::likely;
  bool multicast = false;
};

// A tensor as TMA sees it: (column, row, head, batch entry, unused).
//
// TMA reads zeros past the end of a dimension and drops writes there, but a packed or cached
// sequence ends in the middle of the rows. For those the map is (column, row, head, end, rewind):
// the row dimension is a window of kWindow rows, `end` moves it to where the sequence ends, and
// `rewind` takes the window's length off again by wrapping around 2^64. What follows a sequence,
// be it NaN, is then never touched. The map's own address has to stay inside the tensor.
//
// A box of several heads swaps the dimensions of rows and heads, so that a row's heads are
// adjacent.
class TensorMap {
 public:
  cudaError_t describe(const Strided& tensor, const Sequences& side, int heads, int columns,
                       int box_rows, int box_heads = 1) {
    static const auto encode = find_encoder();
    if (encode == nullptr) return cudaErrorCallRequiresNewerDriver;
    const auto count = [](int64_t n) { return static_cast<cuuint64_t>(n); };
    const auto bytes = [&](int64_t stride) { return count(stride) * sizeof(Element); };
    cuuint64_t sizes[] = {count(columns), count(side.rows), count(heads), count(side.entries), 1};
    cuuint64_t strides[] = {bytes(tensor.row_stride), bytes(tensor.head_stride),
                            bytes(tensor.batch_stride), 0};
    ragged_ = side.ragged;
    if (ragged_) {
      rows_per_entry_ = tensor.batch_stride == 0 ? 0 : tensor.batch_stride / tensor.row_stride;
      sizes[1] = kWindow;
      sizes[3] = sizes[4] = kWindow + 1;
      strides[2] = strides[0];
      strides[3] = (cuuint64_t{1} << (64 - kWindowBits)) - strides[0];
    }
    cuuint32_t box[] = {kPanelColumns, static_cast<cuuint32_t>(box_rows),
                        static_cast<cuuint32_t>(box_heads), 1, 1};
    heads_first_ = box_heads > 1;
    if (heads_first_) {
      std::swap(sizes[1], sizes[2]);
      std::swap(strides[0], strides[1]);
      std::swap(box[1], box[2]);
    }
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    const CUresult result =
        encode(&map_, CU_TENSOR_MAP_DATA_TYPE_UINT16, 5, tensor.data, sizes, strides, box, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
  }

  // The first copy would otherwise wait for the map to come from memory.
  WHEELMILL_DEVICE void prefetch_map() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map_));
  }

  // Starts to copy a box, from `row` of a sequence on, to `tile_row` of each panel of a tile. All
  // its bytes count towards `done`. A multicast does the same in both blocks of the cluster.
  template <class Tile>
  WHEELMILL_DEVICE void load(Tile& tile, Mbarrier& done, const Span& span, int head, int row,
                             int tile_row = 0, LoadOptions options = {}) const {
    const Place at = place(span, head, row);
    const uint32_t target = shared_address(&tile) + tile_row * kPanelRowBytes;
    const uint64_t policy = l2_policy(options.reuse);
    // clang-format off
#define WHEELMILL_LOAD_PANELS(MODIFIER, MASK)                                                    \
  _Pragma("unroll") for (int panel = 0; panel < Tile::kPanels; ++panel) asm volatile(            \
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" MODIFIER     \
      ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5, %6}], [%7], " MASK "%8;"                      \
      :: "r"(target + panel * Tile::kPanelBytes), "l"(&map_), "r"(panel * kPanelColumns),        \
         "r"(at.inner), "r"(at.outer), "r"(at.entry_or_end), "r"(at.rewind),                     \
         "r"(done.address()), "l"(policy), "h"(uint16_t{0b11}) : "memory")
    // clang-format on
    if (options.multicast) {
      WHEELMILL_LOAD_PANELS(".multicast::cluster", "%9, ");
    } else {
      WHEELMILL_LOAD_PANELS("", "");
    }
#undef WHEELMILL_LOAD_PANELS
  }

  // Brings into L2 what load() will ask for.
  template <class Tile>
  WHEELMILL_DEVICE void prefetch(const Tile&, const Span& span, int head, int row) const {
    const Place at = place(span, head, row);
#pragma unroll
    for (int panel = 0; panel < Tile::kPanels; ++panel) {
      asm volatile(
          "cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(&map_),
          "r"(panel * kPanelColumns), "r"(at.inner), "r"(at.outer), "r"(at.entry_or_end),
          "r"(at.rewind));
    }
  }

  template <class Tile>
  WHEELMILL_DEVICE void store(const Tile& tile, const Span& span, int head, int row,
                              int column) const {
    const Place at = place(span, head, row);
#pragma unroll
    for (int panel = 0; panel < Tile::kPanels; ++panel) {
      asm volatile(
          "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5, %6}], "
          "[%0];" ::"r"(shared_address(&tile) + panel * Tile::kPanelBytes),
          "l"(&map_), "r"(column + panel * kPanelColumns), "r"(at.inner), "r"(at.outer),
          "r"(at.entry_or_end), "r"(at.rewind)
          : "memory");
    }
    asm volatile("cp.async.bulk.commit_group;");
  }

 private:
  static constexpr int kWindowBits = 30;
  static constexpr int kWindow = 1 << kWindowBits;

  struct Place {
    int inner, outer, entry_or_end, rewind;
  };

  WHEELMILL_DEVICE Place place(const Span& span, int head, int row) const {
    if (ragged_) row += kWindow - span.length;
    return {heads_first_ ? head : row, heads_first_ ? row : head,
            ragged_ ? span.entry * rows_per_entry_ + span.start + span.length : span.entry,
            ragged_ ? kWindow : 0};
  }

  // The encoder is looked up through the runtime, so that the library loads on a machine with no
  // driver.
  static PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
    void* function = nullptr;
#if CUDART_VERSION >= 13000
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }

  CUtensorMap map_{};
  bool ragged_ = false;
  bool heads_first_ = false;
  int rows_per_entry_ = 0;
};

template <int kCount>
WHEELMILL_DEVICE void bulk_load(float (&target)[kCount], Mbarrier& done, const float* source) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(target)),
      "l"(source), "n"(kCount * 4), "r"(done.address())
      : "memory");
}

// Starts to add floats in shared memory to global memory, atomically.
WHEELMILL_DEVICE void bulk_reduce_add(float* target, const void* source, uint32_t bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;\n"
      "cp.async.bulk.commit_group;" ::"l"(target),
      "r"(shared_address(source)), "r"(bytes)
      : "memory");
}

// Waits until all but the last kPending of this thread's stores and additions are complete.
template <int kPending>
WHEELMILL_DEVICE void bulk_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(kPending) : "memory");
}

// Waits until all but the last kPending of them have read their sources.
template <int kPending = 0>
WHEELMILL_DEVICE void bulk_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

}  // namespace wheelmill
