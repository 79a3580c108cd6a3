// The backward pass for compute capability 9.0.
//
// One block stays on each multiprocessor and takes tiles of keys until none is left. It keeps their
// dK and dV in the registers of two warpgroups, while one thread streams Q and dO past with TMA.
// Scores are computed transposed, keys by queries, so that P^T and dS^T are left operands as they
// stand:
//
//   S^T = K Q^T    dP^T = V dO^T    dV += P^T dO    dK += dS^T Q    dQ += dS K
#pragma once

#include "common/gradients.cuh"
#include "common/launch.cuh"
#include "common/mask.cuh"
#include "hopper/tma.cuh"
#include "hopper/wgmma.cuh"

namespace wheelmill::hopper {

struct BackwardJob {
  Span keys;  // of length 0 when no job is left
  int queries;
  int kv_head;
  int first_key;
  Range tiles;
  int64_t padded_row;  // of the first query of the group's first head
};

struct BackwardMaps {
  TensorMap q, k, v, dout;
};

template <int kHeadDim>
struct BackwardConfig {
  static constexpr int kDim = kHeadDim;
  static constexpr int kGroups = 2;
  static constexpr int kThreads = (kGroups + 1) * kGroupThreads;
  // Each warpgroup has 64 keys to itself, if its registers hold their dK and dV. Else both share 64
  // keys: each takes half the queries for the scores, and then half the columns of dK and dV.
  static constexpr bool kSharedKeys = kDim == 256;
  static constexpr int kKeys = kSharedKeys ? kGroupRows : kGroups * kGroupRows;
  static constexpr int kQueries = kDim == 64 ? 128 : 64;
  static constexpr int kScoreColumns = kSharedKeys ? kQueries / kGroups : kQueries;
  static constexpr int kDkvColumns = kSharedKeys ? kDim / kGroups : kDim;
  static constexpr bool kDqSplitByRows = kQueries > kGroupRows;
  static constexpr int kDqColumns = kDqSplitByRows ? kDim : kDim / kGroups;
  static constexpr unsigned kStages = 2;

  struct RowStatistics {
    alignas(16) float lse_log2[kQueries], delta[kQueries];
  };
  using ScoreTile = SharedTile<kKeys, kQueries>;
  using DqSlab = float4[kDqColumns / 8][32];

  struct Storage {
    SharedTile<kKeys, kDim> k, v;
    SharedTile<kQueries, kDim> q[kStages], dout[kStages];
    // One warpgroup may write the next step's scores while the other still reads this step's.
    ScoreTile ds[2];
    union {
      ScoreTile p[kSharedKeys ? 2 : 1];
      DqSlab dq[kSharedKeys ? 1 : 4 * kGroups];
    };
    RowStatistics rows[kStages];
    Ring<1> kv_ring;
    Ring<kStages> q_ring;
    JobQueue<BackwardJob> jobs;
  };
};

template <class C>
WHEELMILL_DEVICE void produce_backward(const Problem& p, const BackwardScratch& scratch,
                                       const BackwardMaps& maps,
                                       const Schedule<C::kKeys>& schedule) {
  auto& shared = shared_storage<typename C::Storage>();
  unsigned jobs = 0, kv_item = 0, q_item = 0;
  for (int index = blockIdx.x; index < schedule.size();
       index = next_index(index, scratch.tile_counter)) {
    const Work work = schedule[index];
    const Span keys = span_of(p.keys, work.batch);
    const int first_key = work.tile * C::kKeys;
    if (first_key >= keys.length) continue;
    const Span queries = query_span(p, work.batch);
    const Mask mask(p, queries.length, keys.length);
    const Range tiles = mask.queries_seeing(first_key, C::kKeys).tiles(C::kQueries);
    int64_t padded_row = first_padded_row(p, scratch, work.batch, work.head * p.group);
    shared.jobs.push(jobs++, {keys, queries.length, work.head, first_key, tiles, padded_row});
    if (tiles.empty()) continue;

    bool first_step = true;
#pragma unroll 1
    for (int head = work.head * p.group; head < (work.head + 1) * p.group; ++head) {
#pragma unroll 1
      for (int tile = tiles.begin; tile < tiles.end; ++tile, ++q_item) {
        const int stage = q_item % C::kStages;
        const int query = tile * C::kQueries;
        Barrier& full = shared.q_ring.claim(q_item);
        full.arrive_expecting(2 * sizeof(shared.q[0]) + sizeof(shared.rows[0]));
        maps.q.load(shared.q[stage], full, queries, head, query);
        maps.dout.load(shared.dout[stage], full, queries, head, query);
        load_floats(shared.rows[stage].lse_log2, full, scratch.lse_log2 + padded_row + query);
        load_floats(shared.rows[stage].delta, full, scratch.delta + padded_row + query);
        if (!first_step) continue;

        // K and V come second, since their buffer is the last that the previous job frees.
        first_step = false;
        Barrier& kv_full = shared.kv_ring.claim(kv_item++);
        kv_full.arrive_expecting(2 * sizeof(shared.k));
        maps.k.load(shared.k, kv_full, keys, work.head, first_key);
        maps.v.load(shared.v, kv_full, keys, work.head, first_key);
      }
      padded_row += scratch.rows_per_head;
    }
  }
  shared.jobs.push(jobs, {});
}

// Calls visit(value, row slot, column slot, the entry of `per_query` for that column).
template <int kColumns, class Visit>
WHEELMILL_DEVICE void for_each_with(Accumulator<16, kColumns>& scores, const float* per_query,
                                    Visit visit) {
  const auto* pairs = reinterpret_cast<const float2*>(per_query + column_of_slot(0));
#pragma unroll
  for (int c = 0; c < kColumns / 4; c += 2) {
    const float2 pair = pairs[2 * c];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      visit(scores.at(r, c), r, c, pair.x);
      visit(scores.at(r, c + 1), r, c + 1, pair.y);
    }
  }
}

// Adds a warp's rows of dQ to the sums in one bulk operation, which leaves the warp free at once.
template <int kColumns>
WHEELMILL_DEVICE void add_dq_through(float4 (&slab)[kColumns / 8][32], float* sums,
                                     const Accumulator<16, kColumns>& dq) {
#pragma unroll
  for (int n = 0; n < kColumns / 8; ++n) {
    slab[n][lane_index()] = {dq.x[0][n][0], dq.x[0][n][1], dq.x[0][n][2], dq.x[0][n][3]};
  }
  publish_shared_writes();
  __syncwarp();
  if (lane_index() == 0) start_bulk_add(sums, slab, sizeof(slab));
}

// One consumer warp's view of a tile of keys.
template <Dtype kType, class C>
class KeyTile {
 public:
  WHEELMILL_DEVICE KeyTile(const Mask& mask, int first_key, int warp)
      : mask_(mask), first_key_(first_key), warp_(warp) {}

  // Takes in the tile of queries that is item `item` of the ring.
  WHEELMILL_DEVICE void step(unsigned item, int first_query, float scale_log2, float* dq_sums) {
    auto& shared = shared_storage<typename C::Storage>();
    const auto& q = shared.q[item % C::kStages];
    const auto& dout = shared.dout[item % C::kStages];
    const auto& rows = shared.rows[item % C::kStages];
    auto& ds_tile = shared.ds[item % 2];
    const int group_row = C::kSharedKeys ? 0 : group() * kGroupRows;
    const int column = C::kSharedKeys ? group() * C::kScoreColumns : 0;

    Accumulator<16, C::kScoreColumns> scores, slopes;
    shared.q_ring.wait(item);
    start_product<kType, C::kDim, Into::replace>(scores, rows_of(shared.k, group_row),
                                                 rows_of(q, column));
    start_product<kType, C::kDim, Into::replace>(slopes, rows_of(shared.v, group_row),
                                                 rows_of(dout, column));
    finish_products<1>(scores);
    const int key = first_key_ + row();
    if (mask_.cuts(first_query + column, C::kScoreColumns, key, 16)) {
      const int own_key = unhoisted(key + row_of_slot(0));
      hide_scores(scores, first_query + column,
                  [&](int r) { return mask_.queries_seeing(own_key + 8 * r); });
    }
    for_each_with(scores, rows.lse_log2 + column, [&](float& score, int, int, float lse) {
      score = fast_exp2(fmaf(score, scale_log2, -lse));
    });
    // Waiting here also stops ptxas from moving the wait for dP ahead of the exponentials.
    pin(scores);
    if (!C::kSharedKeys && lane_index() == 0) wait_for_bulk_reads();
    finish_products<0>(slopes);
    for_each_with(slopes, rows.delta + column, [&](float& slope, int r, int c, float delta) {
      slope = (slope - delta) * scores.at(r, c);
    });
    auto p = scores.template rounded<kType>();
    auto ds = slopes.template rounded<kType>();

    store_operand(ds_tile, row(), column, ds);
    if constexpr (C::kSharedKeys) {
      store_operand(shared.p[item % 2], row(), column, p);
    } else {
      start_product<kType, C::kQueries, Into::add>(dv_, p, columns_of(dout));
    }
    publish_shared_writes();
    meet_at(1, C::kGroups * kGroupThreads);

    const int dq_row = C::kDqSplitByRows ? group() * kGroupRows : 0;
    const int dq_column = C::kDqSplitByRows ? 0 : group() * C::kDqColumns;
    Accumulator<16, C::kDqColumns> dq;
    start_product<kType, C::kKeys, Into::replace>(dq, columns_of(ds_tile, dq_row),
                                                  columns_of(shared.k, dq_column));
    if constexpr (C::kSharedKeys) {
      start_product<kType, C::kQueries, Into::add>(dv_, rows_of(shared.p[item % 2]),
                                                   columns_of(dout, dkv_column()));
      start_product<kType, C::kQueries, Into::add>(dk_, rows_of(ds_tile),
                                                   columns_of(q, dkv_column()));
    } else {
      start_product<kType, C::kQueries, Into::add>(dk_, ds, columns_of(q));
    }
    finish_products<C::kSharedKeys ? 2 : 1>(dq);
    dq_sums += dq_offset(dq_row + warp_ % 4 * 16, dq_column, C::kDim);
    if constexpr (C::kSharedKeys) {
      add_dq<C::kDim>(dq_sums, dq);
    } else {
      add_dq_through(shared.dq[warp_], dq_sums, dq);
    }
    finish_products<0>(dk_, dv_);
    shared.q_ring.release(item);
  }

  WHEELMILL_DEVICE void store(const Problem& p, const Gradients& g, const BackwardJob& job) {
    const int key = first_key_ + row();
    store_key_gradients<kType>(p, g, job.keys, job.kv_head, key, dkv_column(), dk_, dv_);
  }

 private:
  WHEELMILL_DEVICE int group() const { return warp_ / 4; }
  WHEELMILL_DEVICE int row() const { return 16 * (C::kSharedKeys ? warp_ % 4 : warp_); }
  WHEELMILL_DEVICE int dkv_column() const { return C::kSharedKeys ? group() * C::kDkvColumns : 0; }

  Mask mask_;
  int first_key_;
  unsigned warp_;
  Accumulator<16, C::kDkvColumns> dk_{}, dv_{};
};

template <Dtype kType, class C>
WHEELMILL_DEVICE void consume_backward(const Problem& p, const Gradients& g,
                                       const BackwardScratch& scratch, int warp) {
  auto& shared = shared_storage<typename C::Storage>();
  for (unsigned jobs = 0, kv_item = 0, q_item = 0;; shared.jobs.pop(jobs++)) {
    const BackwardJob& job = shared.jobs.front(jobs);
    const int key_count = uniform(job.keys.length);
    if (key_count == 0) break;
    const Range tiles{uniform(job.tiles.begin), uniform(job.tiles.end)};
    KeyTile<kType, C> keys(Mask(p, uniform(job.queries), key_count), uniform(job.first_key), warp);

    if (!tiles.empty()) {
      shared.kv_ring.wait(kv_item);
#pragma unroll 1
      for (int member = 0; member < p.group; ++member) {
#pragma unroll 1
        for (int tile = tiles.begin; tile < tiles.end; ++tile) {
          const int query = tile * C::kQueries;
          const int64_t row = job.padded_row + member * scratch.rows_per_head + query;
          keys.step(q_item++, query, p.scale * kLog2e, scratch.dq + dq_offset(row, 0, C::kDim));
        }
      }
      shared.kv_ring.release(kv_item++);
    }
    keys.store(p, g, job);
  }
  // Shared memory must outlive the additions that read it.
  wait_for_bulk_reads();
}

template <Dtype kType, class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    backward_kernel(const __grid_constant__ Problem p, const __grid_constant__ Gradients g,
                    const __grid_constant__ BackwardScratch scratch,
                    const __grid_constant__ BackwardMaps maps,
                    const __grid_constant__ Schedule<C::kKeys> schedule) {
  if (threadIdx.x == 0) {
    auto& shared = shared_storage<typename C::Storage>();
    shared.kv_ring.init(4 * C::kGroups);
    shared.q_ring.init(4 * C::kGroups);
    shared.jobs.init(4 * C::kGroups);
    publish_shared_writes();
  }
  __syncthreads();
  take_roles<C::kGroups>([&] { produce_backward<C>(p, scratch, maps, schedule); },
                         [&](int warp) { consume_backward<kType, C>(p, g, scratch, warp); });
}

template <Dtype kType>
cudaError_t backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                     const Gpu& gpu) {
  return with_head_dim(p, [&](auto dim) {
    using C = BackwardConfig<decltype(dim)::value>;
    BackwardMaps maps;
    for (const cudaError_t error :
         {maps.q.describe(p.q, p.queries, p.heads, p.head_dim, C::kQueries),
          maps.k.describe(p.k, p.keys, p.kv_heads, p.head_dim, C::kKeys),
          maps.v.describe(p.v, p.keys, p.kv_heads, p.head_dim, C::kKeys),
          maps.dout.describe(g.dout, p.queries, p.heads, p.head_dim, C::kQueries)}) {
      if (error != cudaSuccess) return error;
    }
    const auto schedule = schedule_keys<C::kKeys>(p, p.keys);
    const int blocks = std::min(schedule.size(), gpu.multiprocessors);
    return launch(backward_kernel<kType, C>, {blocks, C::kThreads, sizeof(typename C::Storage)},
                  gpu, p, g, scratch, maps, schedule);
  });
}

}  // namespace wheelmill::hopper
