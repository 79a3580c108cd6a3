// The forward pass for compute capability 9.0.
//
// One block stays on each multiprocessor and takes tiles of queries until none is left. One thread
// fetches Q, K and V with TMA. Each consumer warpgroup owns 64 queries, and hides its softmax twice
// over: behind its own P V of the tile before, and behind the products of the other warpgroups.
#pragma once

#include "common/launch.cuh"
#include "common/mask.cuh"
#include "common/schedule.cuh"
#include "common/softmax.cuh"
#include "hopper/tma.cuh"
#include "hopper/wgmma.cuh"

namespace wheelmill::hopper {

struct ForwardJob {
  Span queries;  // of length 0 when no job is left
  int keys;
  int head;
  int first_query;
  Range tiles;
};

struct ForwardMaps {
  TensorMap q, k, v;
};

template <int kHeadDim, int kConsumerGroups, int kTileKeys>
struct ForwardConfig {
  static constexpr int kDim = kHeadDim;
  static constexpr int kGroups = kConsumerGroups;
  static constexpr int kQueries = kGroups * kGroupRows;
  static constexpr int kKeys = kTileKeys;
  static constexpr int kThreads = (kGroups + 1) * kGroupThreads;
  static constexpr unsigned kStages = 2;
  // A second buffer lets the next job's queries arrive early, where there is room for it.
  static constexpr unsigned kQueryStages = (kQueries + 2 * kKeys) * kDim * 4 <= 224 * 1024 ? 2 : 1;

  struct Storage {
    SharedTile<kQueries, kDim> q[kQueryStages];
    SharedTile<kKeys, kDim> k[kStages], v[kStages];
    Ring<kQueryStages> q_ring;
    Ring<kStages> k_ring, v_ring;
    JobQueue<ForwardJob> jobs;
  };
};

template <class C>
WHEELMILL_DEVICE void produce_forward(const Problem& p, const ForwardMaps& maps,
                                      const Schedule<C::kQueries>& schedule, int* counter) {
  auto& shared = shared_storage<typename C::Storage>();
  const auto fetch = [](auto& ring, auto& tiles, unsigned item, const TensorMap& map,
                        const Span& span, int head, int row) {
    Barrier& full = ring.claim(item);
    full.arrive_expecting(sizeof(tiles[0]));
    map.load(tiles[item % (sizeof(tiles) / sizeof(tiles[0]))], full, span, head, row);
  };

  unsigned jobs = 0, q_item = 0, kv_item = 0;
  for (int index = blockIdx.x; index < schedule.size(); index = next_index(index, counter)) {
    const Work work = schedule[index];
    const Span queries = query_span(p, work.batch);
    const int first_query = first_query_of(work, queries, C::kQueries);
    if (first_query < 0) continue;
    const Span keys = key_span(p, work.batch);
    const Mask mask(p, queries.length, keys.length);
    const Range tiles = mask.keys_seen_by(first_query, C::kQueries).tiles(C::kKeys);
    shared.jobs.push(jobs++, {queries, keys.length, work.head, first_query, tiles});
    if (tiles.empty()) continue;

    // Keys run one tile ahead of values, as the consumers use them.
    const int kv_head = work.head / p.group;
    fetch(shared.k_ring, shared.k, kv_item, maps.k, keys, kv_head, (tiles.end - 1) * C::kKeys);
    fetch(shared.q_ring, shared.q, q_item++, maps.q, queries, work.head, first_query);
#pragma unroll 1
    for (int tile = tiles.end - 1; tile >= tiles.begin; --tile, ++kv_item) {
      if (tile > tiles.begin) {
        fetch(shared.k_ring, shared.k, kv_item + 1, maps.k, keys, kv_head, (tile - 1) * C::kKeys);
      }
      fetch(shared.v_ring, shared.v, kv_item, maps.v, keys, kv_head, tile * C::kKeys);
    }
  }
  shared.jobs.push(jobs, {});
}

// Warpgroups start their products in turn, so that one's softmax meets another's products.
template <int kGroups>
class Turns {
 public:
  explicit WHEELMILL_DEVICE Turns(int group) : group_(group) {
    if (group == kGroups - 1) pass();
  }
  WHEELMILL_DEVICE void take() const { meet_at(1 + group_, 2 * kGroupThreads); }
  WHEELMILL_DEVICE void pass() const {
    signal_at(group_ == kGroups - 1 ? 1 : 2 + group_, 2 * kGroupThreads);
  }

 private:
  int group_;
};

template <Dtype kType, class C>
WHEELMILL_DEVICE void consume_forward(const Problem& p, int warp) {
  auto& shared = shared_storage<typename C::Storage>();
  const int group = warp / 4;
  const Turns<C::kGroups> turns(group);

  for (unsigned jobs = 0, q_item = 0, kv_item = 0;; shared.jobs.pop(jobs++)) {
    const ForwardJob& job = shared.jobs.front(jobs);
    const int query_count = uniform(job.queries.length);
    if (query_count == 0) return;
    const Mask mask(p, query_count, uniform(job.keys));
    const Range tiles{uniform(job.tiles.begin), uniform(job.tiles.end)};
    const int first_query = uniform(job.first_query) + 16 * warp;

    Accumulator<16, C::kDim> output{};
    OnlineSoftmax<16> softmax(p.scale * kLog2e);
    if (!tiles.empty()) {
      Accumulator<16, C::kKeys> scores;
      Operand<16, C::kKeys> weights;
      const auto q = rows_of(shared.q[q_item % C::kQueryStages], group * kGroupRows);
      const auto start_scores = [&](unsigned item) {
        start_product<kType, C::kDim, Into::replace>(scores, q,
                                                     rows_of(shared.k[item % C::kStages]));
      };
      const auto start_output = [&](unsigned item) {
        shared.v_ring.wait(item);
        start_product<kType, C::kKeys, Into::add>(output, weights,
                                                  columns_of(shared.v[item % C::kStages]));
      };
      const auto weigh_scores = [&](unsigned item, int tile) {
        shared.k_ring.release(item);
        if (tile == tiles.begin) shared.q_ring.release(q_item);
        apply_mask(scores, mask, first_query, tile * C::kKeys);
        softmax.follow_maximum(scores);
        softmax.exponentiate(scores);
        // Waiting here also stops ptxas from moving the wait for P V ahead of the softmax.
        pin(scores);
        if (tile > tiles.begin) shared.k_ring.wait(item + 1);
      };

      shared.q_ring.wait(q_item);
      shared.k_ring.wait(kv_item);
      start_scores(kv_item);
      finish_products<0>(scores);
      weigh_scores(kv_item, tiles.end - 1);
      weights = scores.template rounded<kType>();
#pragma unroll 1
      for (int tile = tiles.end - 2; tile >= tiles.begin; --tile, ++kv_item) {
        turns.take();
        start_scores(kv_item + 1);
        start_output(kv_item);
        turns.pass();
        finish_products<1>(scores);
        weigh_scores(kv_item + 1, tile);
        finish_products<0>(output);
        shared.v_ring.release(kv_item);
        weights = scores.template rounded<kType>();
        softmax.rescale(output);
      }
      start_output(kv_item);
      finish_products<0>(output);
      shared.v_ring.release(kv_item++);
      ++q_item;
    }
    store_output<kType>(p, job.queries, job.head, first_query, softmax, output);
  }
}

template <Dtype kType, class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    forward_kernel(const __grid_constant__ Problem p, const __grid_constant__ ForwardMaps maps,
                   const __grid_constant__ Schedule<C::kQueries> schedule, int* counter) {
  if (threadIdx.x == 0) {
    auto& shared = shared_storage<typename C::Storage>();
    shared.q_ring.init(4 * C::kGroups);
    shared.k_ring.init(4 * C::kGroups);
    shared.v_ring.init(4 * C::kGroups);
    shared.jobs.init(4 * C::kGroups);
    publish_shared_writes();
  }
  __syncthreads();
  take_roles<C::kGroups>([&] { produce_forward<C>(p, maps, schedule, counter); },
                         [&](int warp) { consume_forward<kType, C>(p, warp); });
}

template <Dtype kType, class C>
cudaError_t launch_forward(const Problem& p, int* counter, const Gpu& gpu) {
  const auto schedule = schedule_queries<C::kQueries>(p);
  const int blocks = std::min(schedule.size(), gpu.multiprocessors);
  if (blocks == schedule.size()) counter = nullptr;

  ForwardMaps maps;
  for (const cudaError_t error :
       {maps.q.describe(p.q, p.queries, p.heads, p.head_dim, C::kQueries),
        maps.k.describe(p.k, p.keys, p.kv_heads, p.head_dim, C::kKeys),
        maps.v.describe(p.v, p.keys, p.kv_heads, p.head_dim, C::kKeys),
        counter == nullptr ? cudaSuccess : cudaMemsetAsync(counter, 0, sizeof(int), gpu.stream)}) {
    if (error != cudaSuccess) return error;
  }
  return launch(forward_kernel<kType, C>, {blocks, C::kThreads, sizeof(typename C::Storage)}, gpu,
                p, maps, schedule, counter);
}

template <Dtype kType>
cudaError_t forward(const Problem& p, int* counter, const Gpu& gpu) {
  switch (kernel_head_dim(p.head_dim)) {
    case 64: return launch_forward<kType, ForwardConfig<64, 3, 128>>(p, counter, gpu);
    case 128: return launch_forward<kType, ForwardConfig<128, 2, 128>>(p, counter, gpu);
    default: return launch_forward<kType, ForwardConfig<256, 2, 80>>(p, counter, gpu);
  }
}

}  // namespace wheelmill::hopper
