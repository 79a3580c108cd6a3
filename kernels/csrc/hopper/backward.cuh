// The backward pass for compute capability 9.0.
//
// One block stays on each multiprocessor and takes tiles of keys until none is left. It keeps their
// dK and dV in the registers of two warpgroups, while one warp streams Q and dO past with TMA.
//
// For a deterministic dQ, each tile of queries has a semaphore that counts the key tiles that have
// added to it. A second warp tells the consumers when their turn has come, and a third passes it
// on. A job waits only for jobs that were taken before it, so no block waits for one that is not
// running.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "common/launch.cuh"
#include "common/schedule.cuh"
#include "hopper/backward_step.cuh"

namespace wheelmill::hopper {

inline constexpr int kBackwardThreads = kBackwardConsumers + kWarpgroupThreads;

struct BackwardMaps {
  TensorMap q, k, v, dout;
};

template <class C>
using StepOf = std::conditional_t<C::kKeys == kWgmmaRows, SharedKeys<C>, OwnKeys<C>>;

template <class C>
struct BackwardStorage : StepOf<C>::Storage {
  JobQueue<BackwardJob> jobs;
  Ring<2> turns;  // An item is filled when a step's dQ may be added.
  Ring<2> added;  // The consumers fill an item when a step's dQ has been added.
};

struct StepPlace {
  int query;
  int member;
  int64_t padded_row;
  bool first;
  bool last;
};

// Calls visit(place) for each step of a job. Taking one head at a time keeps least in L2. For
// ordered sums, all jobs of a lane instead start at the last queries and go at one pace, so none
// overtakes.
template <class C, class Visit>
WHEELMILL_DEVICE void for_each_step(const BackwardScratch& scratch, const BackwardJob& job,
                                    Visit visit) {
  const int members = scratch.members;
#pragma unroll 1
  for (int member = 0, done = 0; member < members && done < job.tiles.size();) {
    const int tile = scratch.ordered ? job.tiles.end - 1 - done : job.tiles.begin + done;
    const int query = tile * C::kQueries;
    const bool last_member = member == members - 1, last_tile = done == job.tiles.size() - 1;
    visit(StepPlace{query, member, job.padded_row + member * scratch.dq.rows_per_head + query,
                    member + done == 0, last_member && last_tile});
    if (scratch.ordered) {
      member = last_member ? 0 : member + 1;
      done += last_member;
    } else {
      done = last_tile ? 0 : done + 1;
      member += last_tile;
    }
  }
}

WHEELMILL_DEVICE int* semaphore_of(const BackwardScratch& scratch, int64_t padded_row) {
  return scratch.semaphores + static_cast<uint64_t>(padded_row) / kSemaphoreRows;
}

// Calls visit(job, step, item) for each step that this block takes.
template <class C, class Visit>
WHEELMILL_DEVICE void follow_steps(const BackwardScratch& scratch, Visit visit) {
  auto& shared = shared_storage<BackwardStorage<C>>();
  for (unsigned jobs = 0, item = 0;; shared.jobs.pop(jobs++)) {
    const BackwardJob& job = shared.jobs.front(jobs);
    if (job.owner.keys.length == 0) return;
    for_each_step<C>(scratch, job, [&](const StepPlace& step) { visit(job, step, item++); });
  }
}

template <class C>
WHEELMILL_DEVICE void await_turns(const Problem& p, const BackwardScratch& scratch) {
  follow_steps<C>(scratch, [&](const BackwardJob& job, const StepPlace& step, unsigned item) {
    const int* semaphore = semaphore_of(scratch, step.padded_row);
    const int turn =
        job.first_key / C::kKeys - job.mask(p).keys_seen_by(step.query).begin / C::kKeys;
    Mbarrier& has_come = shared_storage<BackwardStorage<C>>().turns.claim(item);
    int count;
    do {
      asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(count) : "l"(semaphore) : "memory");
    } while (__any_sync(kWholeWarp, count != turn));
    if (elect_one()) has_come.arrive();
  });
}

template <class C>
WHEELMILL_DEVICE void pass_turns(const BackwardScratch& scratch) {
  follow_steps<C>(scratch, [&](const BackwardJob&, const StepPlace& step, unsigned item) {
    auto& added = shared_storage<BackwardStorage<C>>().added;
    added.wait(item);
    added.release(item);
    if (!elect_one()) return;
    const int* semaphore = semaphore_of(scratch, step.padded_row);
    asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(semaphore) : "memory");
  });
}

template <class C>
WHEELMILL_DEVICE void fetch_queries(BackwardInputs<C>& in, unsigned item, const Problem& p,
                                    const BackwardMaps& maps, const BackwardScratch& scratch,
                                    const BackwardJob& job, const StepPlace& step) {
  const int stage = item % C::kStages;
  const bool cut = job.mask(p).cuts(step.query, C::kQueries, job.first_key, C::kKeys);
  Mbarrier& full = in.q_ring.claim(item);
  if (!elect_one()) return;
  auto& rows = in.rows[stage];
  rows.dq_sums = scratch.dq.data + sums_offset(step.padded_row, 0, C::kKeyDim);
  rows.first_query = step.query;
  rows.cut = cut;
  rows.last = step.last;
  full.arrive_expect_tx(sizeof(in.q[0]) + sizeof(in.dout[0]) + 2 * sizeof(rows.delta));
  maps.q.load(in.q[stage], full, job.queries, job.first_head + step.member, step.query);
  maps.dout.load(in.dout[stage], full, job.queries, job.first_head + step.member, step.query);
  bulk_load(rows.lse_log2, full, scratch.lse_log2 + step.padded_row);
  bulk_load(rows.delta, full, scratch.delta + step.padded_row);
}

template <class C>
WHEELMILL_DEVICE void fetch_keys(BackwardInputs<C>& in, unsigned item, const BackwardMaps& maps,
                                 const BackwardJob& job) {
  Mbarrier& full = in.kv_ring.claim(item);
  if (!elect_one()) return;
  full.arrive_expect_tx(sizeof(in.k) + sizeof(in.v));
  maps.k.load(in.k, full, job.owner.keys, job.owner.kv_head, job.first_key);
  maps.v.load(in.v, full, job.owner.keys, job.owner.kv_head, job.first_key);
}

template <class C>
WHEELMILL_DEVICE BackwardJob backward_job(const Problem& p, const BackwardScratch& scratch,
                                          const Work& work) {
  const Span keys = span_of(p.keys, work.batch);
  const Span queries = query_span(p, work.batch);
  const int first_head = work.lane / scratch.query_splits * scratch.members;
  const int first_key = work.tile * C::kKeys;
  const Mask mask(p, queries.length, keys.length);
  const Range all = mask.queries_seeing(first_key, C::kKeys).tiles(C::kQueries);
  const auto start_of = [&](int split) {
    return all.begin + all.size() * split / scratch.query_splits;
  };
  const int split = work.lane % scratch.query_splits;
  return {{keys, work.batch, work.lane / scratch.dk.copies, work.lane % scratch.dk.copies},
          queries,
          first_head,
          first_key,
          {start_of(split), start_of(split + 1)},
          first_padded_row(scratch.dq, p.queries, work.batch, first_head)};
}

template <class C>
WHEELMILL_DEVICE void produce_backward(const Problem& p, const BackwardScratch& scratch,
                                       const BackwardMaps& maps, const Schedule& schedule) {
  auto& shared = shared_storage<BackwardStorage<C>>();
  unsigned jobs = 0, kv_item = 0, q_item = 0;
  // A block with a short first job must not take a long second one before others have their first.
  // An ordered job, though, may go only to a block that is known to run.
  const auto next_index = [&]() -> int {
    if (scratch.ordered) return take_ticket(scratch.job_counter);
    return jobs == 0 ? blockIdx.x : gridDim.x + take_ticket(scratch.job_counter);
  };
  for (int index; (index = next_index()) < job_count(p, schedule);) {
    shared.jobs.push(jobs, backward_job<C>(p, scratch, find_work(p, schedule, index)));
    // The job is read back from shared memory, since the producer has few registers.
    const BackwardJob& job = shared.jobs.peek(jobs++);
    if (elect_one()) {
      maps.k.prefetch(shared.in.k, job.owner.keys, job.owner.kv_head, job.first_key);
      maps.v.prefetch(shared.in.v, job.owner.keys, job.owner.kv_head, job.first_key);
    }
    for_each_step<C>(scratch, job, [&](const StepPlace& step) {
      fetch_queries(shared.in, q_item++, p, maps, scratch, job, step);
      // K and V come second, since their buffer is the last that the previous job frees.
      if (step.first) fetch_keys(shared.in, kv_item++, maps, job);
    });
  }
  shared.jobs.push(jobs, {});
}

// `warp` counts within warpgroup kGroup.
template <class C, int kGroup>
WHEELMILL_DEVICE void consume_backward(const Problem& p, const Gradients& g,
                                       const BackwardScratch& scratch, int warp) {
  using Worker = typename StepOf<C>::template Worker<kGroup>;
  auto& shared = shared_storage<BackwardStorage<C>>();
  Worker worker(scratch.dq.data);
  const bool reports = scratch.ordered && kGroup >= kBackwardGroups - StepOf<C>::kAddingGroups;
  for (unsigned jobs = 0, kv_item = 0, q_item = 0;; shared.jobs.pop(jobs++)) {
    const BackwardJob& job = shared.jobs.front(jobs);
    if (job.owner.keys.length == 0) break;

    Accumulator<16, Worker::kDk.count> dk{};
    Accumulator<16, Worker::kDv.count> dv{};
    if (!job.tiles.empty()) {
      shared.in.kv_ring.wait(kv_item++);
#pragma unroll 1
      for (bool first = true, last = false; !last; first = false, ++q_item) {
        shared.in.q_ring.wait(q_item);
        const auto& rows = shared.in.rows[q_item % C::kStages];
        last = rows.last;
        worker.run(shared, {p, job, q_item, rows.cut, last}, warp, dk, dv, [&] {
          if (!scratch.ordered) return;
          shared.turns.wait(q_item);
          shared.turns.release(q_item);
        });
        // A step's additions are reported one step late, when they no longer need a wait.
        if (reports && !first) {
          worker.complete_earlier_steps();
          shared.added.claim(q_item - 1).arrive();
        }
      }
    }
    store_key_gradients<C::kType>(p, g, scratch, job.owner,
                                  job.first_key + Worker::kKeyRow + 16 * warp, dk,
                                  Worker::kDk.first, dv, Worker::kDv.first);
    if (reports && !job.tiles.empty()) {
      worker.complete_all_steps();
      shared.added.claim(q_item - 1).arrive();
    }
  }
  worker.complete_all_steps();
}

template <class C>
__global__ void __launch_bounds__(kBackwardThreads, 1)
    backward_kernel(const __grid_constant__ Problem p, const __grid_constant__ Gradients g,
                    const __grid_constant__ BackwardScratch scratch,
                    const __grid_constant__ BackwardMaps maps,
                    const __grid_constant__ Schedule schedule) {
  if (threadIdx.x == 0) {
    auto& shared = shared_storage<BackwardStorage<C>>();
    for (const TensorMap* map : {&maps.q, &maps.k, &maps.v, &maps.dout}) map->prefetch_map();
    shared.in.kv_ring.init(kBackwardConsumers);
    shared.in.q_ring.init(kBackwardConsumers);
    shared.jobs.init(kBackwardConsumers + (scratch.ordered ? 2 * 32 : 0));
    shared.turns.init(StepOf<C>::kAddingGroups * kWarpgroupThreads);
    shared.added.init(32, StepOf<C>::kAddingGroups * kWarpgroupThreads);
    fence_async_proxy();
  }
  __syncthreads();
  // The next kernel is not started early: its blocks would crowd onto the first free
  // multiprocessors.
  grid_dependency_wait();
  specialize_warps<kBackwardGroups, 24>(
      [&](int warp) {
        if (warp == 0) produce_backward<C>(p, scratch, maps, schedule);
        if (warp == 1 && scratch.ordered) await_turns<C>(p, scratch);
        if (warp == 2 && scratch.ordered) pass_turns<C>(scratch);
      },
      [&](int warp) {
        if (warp < 4) {
          consume_backward<C, 0>(p, g, scratch, warp);
        } else {
          consume_backward<C, 1>(p, g, scratch, warp - 4);
        }
      });
}

template <Dtype kType>
cudaError_t backward(const Problem& p, const Gradients& g, const BackwardScratch& scratch,
                     const Schedule& schedule, const Gpu& gpu) {
  return with_hopper_variant<kType>(p, [&](auto key_dim, auto value_dim, auto softcap) {
    using C = BackwardConfig<kType, decltype(key_dim)::value, decltype(value_dim)::value,
                             decltype(softcap)::value>;
    static_assert(sizeof(BackwardStorage<C>) <= kSharedBytes);
    BackwardMaps maps;
    for (const cudaError_t error :
         {maps.q.describe(p.q, p.queries, p.heads, p.head_dim, C::kQueries),
          maps.k.describe(p.k, p.keys, p.kv_heads, p.head_dim, C::kKeys),
          maps.v.describe(p.v, p.keys, p.kv_heads, p.value_dim, C::kKeys),
          maps.dout.describe(g.dout, p.queries, p.heads, p.value_dim, C::kQueries)}) {
      if (error != cudaSuccess) return error;
    }
    return launch(backward_kernel<C>,
                  {.blocks = std::min(schedule.jobs, gpu.multiprocessors),
                   .threads = kBackwardThreads,
                   .shared_bytes = sizeof(BackwardStorage<C>),
                   .dependent_launch = true},
                  gpu, p, g, scratch, maps, schedule);
  });
}

}  // namespace wheelmill::hopper
