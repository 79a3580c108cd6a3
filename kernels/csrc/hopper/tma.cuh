// Copies by the tensor memory accelerator.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "common/sequence.cuh"
#include "hopper/pipeline.cuh"

namespace wheelmill::hopper {

// A tensor as (column, row, end of the sequence, head, batch entry).
//
// TMA fills what lies past the end of a dimension with zeros, but a packed or cached sequence ends
// in the middle of the rows. So the row dimension is made a window of `rows` rows that ends where
// the third coordinate says. What follows a sequence, be it NaN, is then never read.
struct TensorMap {
  CUtensorMap map;
  int rows;

  cudaError_t describe(const Strided& tensor, const Sequences& side, int heads, int head_dim,
                       int tile_rows) {
    static const auto encode = find_encoder();
    if (encode == nullptr) return cudaErrorCallRequiresNewerDriver;
    rows = side.rows;
    const auto count = [](int64_t n) { return static_cast<cuuint64_t>(n); };
    const auto bytes = [&](int64_t stride) { return count(stride) * sizeof(Element); };
    const cuuint64_t sizes[] = {count(head_dim), count(rows), count(rows + 1), count(heads),
                                count(side.entries)};
    const cuuint64_t strides[] = {bytes(tensor.row_stride), bytes(tensor.row_stride),
                                  bytes(tensor.head_stride), bytes(tensor.batch_stride)};
    const cuuint32_t box[] = {kPanelColumns, static_cast<cuuint32_t>(tile_rows), 1, 1, 1};
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    const auto origin = reinterpret_cast<uintptr_t>(tensor.data) - rows * strides[0];
    const CUresult result =
        encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 5, reinterpret_cast<void*>(origin), sizes,
               strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
  }

  // Starts to fill a tile from `row` of a sequence on. All its bytes count towards `done`.
  template <class Tile>
  WHEELMILL_DEVICE void load(Tile& tile, Barrier& done, const Span& span, int head, int row) const {
#pragma unroll
    for (int panel = 0; panel < Tile::kPanels; ++panel) {
      asm volatile(
          "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(shared_address(&tile) +
                                                          panel * Tile::kPanelBytes),
          "l"(&map), "r"(panel * kPanelColumns), "r"(rows - span.length + row),
          "r"(span.start + span.length), "r"(head), "r"(span.entry), "r"(done.address())
          : "memory");
    }
  }

 private:
  // Looked up through the runtime, so that the library loads on a machine with no driver.
  static PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
    void* function = nullptr;
#if CUDART_VERSION >= 13000
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }
};

template <int kCount>
WHEELMILL_DEVICE void load_floats(float (&target)[kCount], Barrier& done, const float* source) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(target)),
      "l"(source), "n"(kCount * 4), "r"(done.address())
      : "memory");
}

// Starts to add floats in shared memory to global memory, atomically.
WHEELMILL_DEVICE void start_bulk_add(float* target, const void* source, uint32_t bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;\n"
      "cp.async.bulk.commit_group;" ::"l"(target),
      "r"(shared_address(source)), "r"(bytes)
      : "memory");
}

// Waits until this thread's bulk additions have read their sources.
WHEELMILL_DEVICE void wait_for_bulk_reads() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

}  // namespace wheelmill::hopper
