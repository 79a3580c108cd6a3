// Chooses the jobs of a backward pass, and lays out its sums.
#include "planning.h"

namespace wheelmill {
namespace {

// The products of one step take this long, where those at head dim 128 on Hopper take 1.
double step_time(const KernelShape& kernel) {
  const double depth = 3 * kernel.dims.key + 2 * kernel.dims.value;
  return kernel.tile.keys * kernel.tile.queries * depth / (128 * 64 * 5 * 128);
}

// Unequal jobs drift apart, and the more heads each has, the less they find in L2. Where sequences
// are short, the lanes of several run at once and share it.
double slowdown_by_misses(const Problem& p, const Tiling& tiling, const Load& load) {
  constexpr double kCachedBytes = 12 << 20;
  constexpr double kMissCost = 0.075;
  const auto tiles = static_cast<double>(divide_up(typical_length(p, p.keys), tiling.tile));
  const double lanes = std::min(tiling.blocks / std::max(tiles, 1.0), 1.0 * p.batch * tiling.heads);
  const double wanted = reuse_bytes(tiling, load) * std::pow(std::max(lanes, 1.0), 0.75);
  return 1 + kMissCost * std::log2(std::max(wanted / kCachedBytes, 1.0));
}

// Estimates the steps of a backward pass, with those that adding up the parts of dK and dV costs.
double backward_steps(const Problem& p, const KernelShape& kernel, const Tiling& tiling,
                      bool ordered) {
  constexpr double kSharedFloatsPerStep = 11000;  // They are written, and read again.
  constexpr double kStepsPerPart = 0.4;
  const int parts = tiling.heads / p.kv_heads;
  const int shared = parts > 1 ? tiling.tile * (kernel.dims.key + kernel.dims.value) : 0;
  const double overhead = kJobOverhead + shared / (kSharedFloatsPerStep * step_time(kernel));
  const Load load = likely_load(p, tiling);
  const double steps = makespan(p, tiling, load, overhead) + kStepsPerPart * parts;
  if (ordered || load.mean == load.longest) return steps;
  // Some long jobs start late, above all where no plan sorts them.
  return steps * slowdown_by_misses(p, tiling, load) + (is_ragged(p) ? 0.1 : 0.3) * load.longest;
}

// With few tiles of keys, jobs share each one's group, or its queries. Their parts of dK and dV are
// added later.
Tiling backward_tiling(const Problem& p, const KernelShape& kernel, bool ordered, const Gpu& gpu) {
  // An ordered job does best this many steps behind the job before it. Nearer, it waits for the
  // semaphore; further, it finds less in L2, of which the widest heads need the most.
  const float lag = kernel.dims.value <= 128 ? 4 : 1.5F;
  const auto with_parts = [&](int parts, int query_splits) {
    const int members = p.group / parts;
    const int q_dout_and_dq = 6 * p.head_dim + 2 * p.value_dim;
    return Tiling{.holds_keys = true,
                  .tile = kernel.tile.keys,
                  .step = kernel.tile.queries,
                  .heads = p.kv_heads * parts * query_splits,
                  .members = members,
                  .query_splits = query_splits,
                  .blocks = gpu.multiprocessors,
                  .bytes_per_row = static_cast<float>(q_dout_and_dq * members),
                  .lag = ordered && kernel.persistent ? lag : 0};
  };
  const auto steps_of = [&](const Tiling& tiling) {
    return backward_steps(p, kernel, tiling, ordered);
  };
  const auto best_with = [&](int query_splits) {
    const auto cost = [&](int parts) { return steps_of(with_parts(parts, query_splits)); };
    return with_parts(best_divisor(p.group, p.group, cost), query_splits);
  };
  Tiling best = best_with(1);
  // An ordered job may wait only for earlier jobs of its own lane.
  if (ordered || !kernel.persistent) return best;
  // A few waves balance any jobs, which bounds the scratch memory.
  constexpr int kMostWaves = 4;
  constexpr int kMostSplits = 8;
  const double jobs = likely_tiles(p, p.keys, best.tile) * p.kv_heads;
  for (int splits = 2; splits <= kMostSplits && jobs * splits <= kMostWaves * best.blocks;
       ++splits) {
    if (const Tiling next = best_with(splits); steps_of(next) < 0.95 * steps_of(best)) best = next;
  }
  return best;
}

Sums describe_sums(const Problem& p, const Sequences& side, int heads, int dim, int copies) {
  const std::int64_t rows_per_head = most_tiles(p, side, kPaddedRows) * kPaddedRows;
  return {nullptr, rows_per_head, rows_per_head * heads * dim, copies, dim};
}

BackwardScratch allocate_backward(const Problem& p, HeadDims dims, int dq_copies,
                                  const Tiling& tiling, const Allocate& allocate) {
  const int parts = tiling.heads / p.kv_heads;
  BackwardScratch scratch{.dq = describe_sums(p, p.queries, p.heads, dims.key, dq_copies),
                          .dk = describe_sums(p, p.keys, p.kv_heads, dims.key, parts),
                          .dv = describe_sums(p, p.keys, p.kv_heads, dims.value, parts),
                          .members = tiling.members,
                          .query_splits = Divisor::of(tiling.query_splits)};
  const auto size = [](const Sums& sums) { return sums.copies * sums.copy_stride; };
  const std::int64_t rows = scratch.dq.rows_per_head * p.heads;
  scratch.dq.data =
      allocate_array<float>(allocate, size(scratch.dq) + 2 * rows + rows / kSemaphoreRows + 1);
  scratch.lse_log2 = scratch.dq.data + size(scratch.dq);
  scratch.delta = scratch.lse_log2 + rows;
  scratch.job_counter = reinterpret_cast<int*>(scratch.delta + rows);
  scratch.semaphores = scratch.job_counter + 1;
  if (parts > 1) {
    scratch.dk.data = allocate_array<float>(allocate, size(scratch.dk) + size(scratch.dv));
    scratch.dv.data = scratch.dk.data + size(scratch.dk);
  }
  return scratch;
}

}  // namespace

cudaError_t plan_backward(const Problem& p, const KernelShape& kernel, bool ordered, const Gpu& gpu,
                          const Allocate& allocate, BackwardScratch& scratch, Schedule& schedule) {
  const Tiling tiling = backward_tiling(p, kernel, ordered, gpu);
  Load load = longest_load(p, tiling);
  // Blocks that cannot wait for each other each get a copy of dQ, and take key tiles in turn.
  const bool copied = ordered && !kernel.persistent;
  if (copied) {
    load.tiles = std::max(std::min(tiling.blocks / (p.batch * tiling.heads), load.tiles), 1);
  }
  scratch = allocate_backward(p, kernel.dims, copied ? load.tiles : 1, tiling, allocate);
  scratch.ordered = ordered;
  if (copied || !is_ragged(p)) {
    schedule = dense_schedule(p, tiling, load);
    return cudaSuccess;
  }
  PlanRequest request;
  schedule = planned_schedule(p, tiling, allocate, request);
  return portable::plan(p, tiling, request, gpu);
}

}  // namespace wheelmill
