// One step of the backward pass, in which a tile of keys meets a tile of queries. After the scores,
//
//   dV += P^T dO    dK += dS^T Q    dQ += dS K
//
// There are two ways to share that between two warpgroups. Each has a Worker for either warpgroup.
// The last kAddingGroups of them add to dQ, and call await_turn() first.
#pragma once

#include "hopper/backward_scores.cuh"

namespace wheelmill::hopper {

struct Columns {
  int first;
  int count;
};

// Adds a warp's dQ to its sums, whose parts lie `stride` apart, through shared memory. Unlike
// atomics from registers, this leaves the warp free while L2 does the additions. The last kPending
// additions used other slabs.
template <int kPending = 0, int kParts, int kColumns>
WHEELMILL_DEVICE void add_dq_in_bulk(float4 (*slabs)[32], float* sums, int64_t stride,
                                     const Accumulator<16, kColumns> (&dq)[kParts]) {
  constexpr int kPieces = kColumns / 8;
  bulk_wait_read<kPending>();
  __syncwarp();
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
#pragma unroll
    for (int n = 0; n < kPieces; ++n) {
      const float (&x)[4] = dq[part].x[0][n];
      slabs[part * kPieces + n][lane_index()] = {x[0], x[1], x[2], x[3]};
    }
  }
  fence_async_proxy();
  __syncwarp();
  if (!elect_one()) return;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    bulk_reduce_add(sums + part * stride, slabs + part * kPieces, kPieces * sizeof(*slabs));
  }
}

// This step serves value dims up to 128. Each warpgroup has 64 keys to itself, and the second also
// makes all of dQ. The first is never held up for long, so it runs half a step ahead, and each
// one's exponentials meet the other's products.
template <class C>
struct OwnKeys {
  static constexpr int kDim = C::kKeyDim;
  // At head dims 192/128, dK and dV leave registers for one 64 x 64 accumulator at a time.
  static constexpr bool kLean = kDim > 128;
  static constexpr int kDqParts = kLean ? kDim / kPanelColumns : C::kQueries / kWgmmaRows;
  using Inputs = BackwardInputs<C>;
  using Sum = Accumulator<16, kDim>;
  using ValueSum = Accumulator<16, C::kValueDim>;
  enum NamedBarrier { kDsFree = 1, kDsWritten };
  static constexpr int kAddingGroups = 1;

  struct Storage {
    Inputs in;
    SharedTile<C::kKeys, C::kQueries> ds;
    float4 dq[4][C::kQueries / kWgmmaRows * kDim / 8][32];
  };

  template <int kGroup>
  struct Worker {
    static constexpr int kKeyRow = kGroup * kWgmmaRows;
    static constexpr Columns kDk{0, kDim}, kDv{0, C::kValueDim};

    explicit WHEELMILL_DEVICE Worker(float*) {
      if (kGroup == 1) named_barrier_arrive(kDsFree, kBackwardConsumers);
    }

    template <class AwaitTurn>
    WHEELMILL_DEVICE void run(Storage& shared, const Step& step, int warp, Sum& dk, ValueSum& dv,
                              AwaitTurn await_turn) {
      const unsigned stage = step.item % C::kStages;
      ScoreGradients<C::kQueries> scores;
      if constexpr (kLean) {
        scores = differentiate_scores_in_turn<C>(shared.in, step, kKeyRow, warp);
      } else {
        scores = differentiate_scores<C, C::kQueries>(shared.in, step, kKeyRow, 0, warp, [] {});
      }
      wgmma_async<C::kType, C::kQueries, Into::add>(dv, scores.p,
                                                    columns_of(shared.in.dout[stage]));
      const auto start_dk = [&] {
        wgmma_async<C::kType, C::kQueries, Into::add>(dk, scores.ds,
                                                      columns_of(shared.in.q[stage]));
      };
      const auto write_ds = [&] {
        store_operand(shared.ds, kKeyRow + 16 * warp, 0, scores.ds);
        fence_async_proxy();
      };

      if constexpr (kGroup == 0) {
        start_dk();
        shared.in.release_keys_after(step);
        wgmma_wait<0>(dk, dv);
        shared.in.q_ring.release(step.item);
        named_barrier_sync(kDsFree, kBackwardConsumers);
        write_ds();
        named_barrier_arrive(kDsWritten, kBackwardConsumers);
      } else if constexpr (kLean) {
        write_ds();
        start_dk();
        float* sums = shared.in.rows[stage].dq_sums + sums_offset(16 * warp, 0, kDim);
        named_barrier_sync(kDsWritten, kBackwardConsumers);
        await_turn();
        wgmma_wait<0>(dk, dv);
        shared.in.q_ring.release(step.item);
        add_dq_by_panels(shared, step, warp, sums);
      } else {
        write_ds();
        named_barrier_sync(kDsWritten, kBackwardConsumers);
        wgmma_wait<0>(dv);  // This frees the registers of P.
        Sum dq[kDqParts];
#pragma unroll
        for (int part = 0; part < kDqParts; ++part) {
          wgmma_async<C::kType, C::kKeys, Into::replace>(
              dq[part], columns_of(shared.ds, part * kWgmmaRows), columns_of(shared.in.k));
        }
        start_dk();
        wgmma_wait<1>(dq[0], dq[kDqParts - 1]);
        named_barrier_arrive(kDsFree, kBackwardConsumers);
        shared.in.release_keys_after(step);
        await_turn();
        add_dq_in_bulk(shared.dq[warp],
                       shared.in.rows[stage].dq_sums + sums_offset(16 * warp, 0, kDim),
                       sums_offset(kWgmmaRows, 0, kDim), dq);
        wgmma_wait<0>(dk, dv);
        shared.in.q_ring.release(step.item);
      }
    }

    WHEELMILL_DEVICE void complete_earlier_steps() { bulk_wait<kDqParts>(); }
    WHEELMILL_DEVICE void complete_all_steps() { bulk_wait<0>(); }

    WHEELMILL_DEVICE void add_dq_by_panels(Storage& shared, const Step& step, int warp,
                                           float* sums) {
#pragma unroll
      for (int column = 0; column < kDim; column += kPanelColumns) {
        Accumulator<16, kPanelColumns> dq[1];
        wgmma_async<C::kType, C::kKeys, Into::replace>(dq[0], columns_of(shared.ds),
                                                       columns_of(shared.in.k, column));
        wgmma_wait<0>(dq[0]);
        if (column + kPanelColumns == kDim) {
          named_barrier_arrive(kDsFree, kBackwardConsumers);
          shared.in.release_keys_after(step);
        }
        add_dq_in_bulk<kDqParts - 1>(shared.dq[warp] + column / 8,
                                     sums + sums_offset(0, column, kDim), 0, dq);
      }
    }
  };
};

// Cuts whole panels of columns in two. The warpgroup `larger` gets any odd one.
constexpr Columns half_of(int dim, int group, int larger) {
  const int cut = (dim / kPanelColumns + (larger == 0 ? 1 : 0)) / 2 * kPanelColumns;
  return group == 0 ? Columns{0, cut} : Columns{cut, dim - cut};
}

// This step serves value dims from 192, where one warpgroup's registers cannot hold dK and dV of 64
// keys. Both share the keys: each takes half the queries for the scores, and then about half the
// columns of every gradient.
template <class C>
struct SharedKeys {
  using Inputs = BackwardInputs<C>;
  enum NamedBarrier { kScoresWritten = 1 };
  static constexpr int kAddingGroups = 2;
  // At head dim 256, shared memory has no room for dQ.
  static constexpr bool kAddsInBulk = C::kKeyDim < 256;

  struct Storage {
    Inputs in;
    // One warpgroup may write the next step's while the other still reads this step's.
    SharedTile<C::kKeys, C::kQueries> p[2], ds[2];
    float4 dq[kAddsInBulk ? 4 : 1][kAddsInBulk ? C::kKeyDim / 8 : 1][32];
  };

  template <int kGroup>
  class Worker {
   public:
    static constexpr int kKeyRow = 0;
    static constexpr Columns kDk = half_of(C::kKeyDim, kGroup, 0);
    static constexpr Columns kDv = half_of(C::kValueDim, kGroup, 1);
    static constexpr Columns kDq = half_of(C::kKeyDim, kGroup, 1);

    // Adding zeros once spares the loop a branch.
    explicit WHEELMILL_DEVICE Worker(float* dq_sums) : deferred_target_(dq_sums) {}

    template <class AwaitTurn>
    WHEELMILL_DEVICE void run(Storage& shared, const Step& step, int warp,
                              Accumulator<16, kDk.count>& dk, Accumulator<16, kDv.count>& dv,
                              AwaitTurn await_turn) {
      constexpr int kOwnQueries = C::kQueries / kBackwardGroups;
      const unsigned stage = step.item % C::kStages;
      auto& p = shared.p[step.item % 2];
      auto& ds = shared.ds[step.item % 2];
      const auto scores = differentiate_scores<C, kOwnQueries>(
          shared.in, step, 0, kGroup * kOwnQueries, warp, [&] { add_deferred_dq(); });
      store_operand(p, 16 * warp, kGroup * kOwnQueries, scores.p);
      store_operand(ds, 16 * warp, kGroup * kOwnQueries, scores.ds);
      fence_async_proxy();
      named_barrier_sync(kScoresWritten, kBackwardConsumers);

      Accumulator<16, kDq.count> dq[1];
      wgmma_async<C::kType, C::kKeys, Into::replace>(dq[0], columns_of(ds),
                                                     columns_of(shared.in.k, kDq.first));
      wgmma_async<C::kType, C::kQueries, Into::add>(dv, rows_of(p),
                                                    columns_of(shared.in.dout[stage], kDv.first));
      wgmma_async<C::kType, C::kQueries, Into::add>(dk, rows_of(ds),
                                                    columns_of(shared.in.q[stage], kDk.first));
      wgmma_wait<2>(dq[0]);
      shared.in.release_keys_after(step);
      float* sums = shared.in.rows[stage].dq_sums + sums_offset(16 * warp, kDq.first, C::kKeyDim);
      await_turn();
      if constexpr (kAddsInBulk) {
        add_dq_in_bulk(shared.dq[warp] + kDq.first / 8, sums, 0, dq);
      } else {
        add_dq<C::kKeyDim>(sums, dq[0].template columns<kImmediateColumns>(0));
      }
      wgmma_wait<0>(dk, dv);
      shared.in.q_ring.release(step.item);
      if constexpr (!kAddsInBulk) defer(dq[0], sums);
    }

    WHEELMILL_DEVICE void complete_earlier_steps() {
      if constexpr (kAddsInBulk) bulk_wait<1>();
    }
    WHEELMILL_DEVICE void complete_all_steps() {
      if constexpr (kAddsInBulk) bulk_wait<0>();
      add_deferred_dq();
      deferred_ = {};
    }

   private:
    WHEELMILL_DEVICE void defer(Accumulator<16, kDq.count>& dq, float* sums) {
      deferred_ = dq.template columns<kDeferredColumns>(kImmediateColumns);
      // Adding zero makes a true copy. ptxas would stall other products to read the original.
      deferred_.for_each([](float& value, int, int) { value = __fadd_rn(value, 0); });
      fence_registers(deferred_);
      deferred_target_ = sums + sums_offset(0, kImmediateColumns, C::kKeyDim);
    }

    WHEELMILL_DEVICE void add_deferred_dq() {
      if constexpr (!kAddsInBulk) add_dq<C::kKeyDim>(deferred_target_, deferred_);
    }

    // The atomics on dQ set the pace, so they are spread out: some go during the next step.
    static constexpr int kDeferredColumns = kDq.count / 2;
    static constexpr int kImmediateColumns = kDq.count - kDeferredColumns;

    Accumulator<16, kDeferredColumns> deferred_{};
    float* deferred_target_;
  };
};

}  // namespace wheelmill::hopper
