// The first half of a step of the backward pass, from its inputs to the gradients of the scores.
//
// Scores are computed transposed, keys by queries, so that P^T and dS^T are left operands as they
// stand:
//
//   S^T = K Q^T    dP^T = V dO^T    dS^T = P^T (dP^T - delta)
#pragma once

#include "async/tma.cuh"
#include "common/gradients.cuh"
#include "common/mask.cuh"
#include "hopper/wgmma.cuh"
#include "tiles.h"

namespace wheelmill::hopper {

inline constexpr int kBackwardGroups = 2;
inline constexpr int kBackwardConsumers = kBackwardGroups * kWarpgroupThreads;

template <Dtype kInputType, int kHeadDim, int kOutputDim, bool kCapped>
struct BackwardConfig {
  static constexpr Dtype kType = kInputType;
  static constexpr int kKeyDim = kHeadDim;
  static constexpr int kValueDim = kOutputDim;
  static constexpr bool kSoftcap = kCapped;
  static constexpr int kQueries = backward_tile({kKeyDim, kValueDim}, kSoftcap).queries;
  static constexpr int kKeys = backward_tile({kKeyDim, kValueDim}, kSoftcap).keys;
  static constexpr unsigned kStages = kKeyDim <= 128 ? 3 : 2;
};

// These numbers go with a tile of queries.
template <int kQueries>
struct alignas(16) RowStatistics {
  float lse_log2[kQueries];
  float delta[kQueries];
  // The producer notes these too, which spares the consumers the registers to work them out.
  float* dq_sums;
  int first_query;
  bool cut;   // by the mask
  bool last;  // with these keys
};

struct BackwardJob {
  KeyOwner owner;  // Its keys have length 0 when no job is left.
  Span queries;
  int first_head;
  int first_key;
  Range tiles;
  int64_t padded_row;  // of the first query of the first head

  WHEELMILL_DEVICE Mask mask(const Problem& p) const {
    return {p, queries.length, owner.keys.length};
  }
};

// A consumer warp knows this much of the current step.
struct Step {
  const Problem& p;
  const BackwardJob& job;
  unsigned item;  // of the ring of queries
  bool cut;
  bool last;
};

// The producer fills these buffers.
template <class C>
struct BackwardInputs {
  SharedTile<C::kKeys, whole_panels(C::kKeyDim)> k;
  SharedTile<C::kKeys, whole_panels(C::kValueDim)> v;
  SharedTile<C::kQueries, whole_panels(C::kKeyDim)> q[C::kStages];
  SharedTile<C::kQueries, whole_panels(C::kValueDim)> dout[C::kStages];
  RowStatistics<C::kQueries> rows[C::kStages];
  Ring<1> kv_ring;
  Ring<C::kStages> q_ring;

  WHEELMILL_DEVICE void release_keys_after(const Step& step) {
    if (step.last) kv_ring.release(0);
  }
};

// The entries of a per-query array that belong to this thread's column slots.
// Shared memory is slow to answer while products read it, so they are read early where registers
// allow.
template <int kColumns, bool kReadEarly>
class PerColumn {
 public:
  explicit WHEELMILL_DEVICE PerColumn(const float* per_query)
      : own_(reinterpret_cast<const float2*>(per_query + column_of_slot(0))) {
    if constexpr (kReadEarly) {
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) pairs_[n] = own_[4 * n];
    }
  }

  WHEELMILL_DEVICE float operator[](int c) const {
    const float2 pair = kReadEarly ? pairs_[c / 2] : own_[c / 2 * 4];
    return c % 2 == 0 ? pair.x : pair.y;
  }

 private:
  const float2* own_;
  float2 pairs_[kColumns / 8];
};

// P^T and dS^T, without the softmax scale, for 64 keys and kColumns queries.
template <int kColumns>
struct ScoreGradients {
  Operand<16, kColumns> p, ds;
};

// Turns scores into P^T. `first_query` is in shared memory, and is read only if a mask cuts.
template <int kColumns, class PerQuery>
WHEELMILL_DEVICE void weigh_scores(Accumulator<16, kColumns>& scores, const Step& step, int row,
                                   const int& first_query, int column, int warp, float scale,
                                   const PerQuery& lse_log2) {
  if (step.cut) {
    const Mask mask = step.job.mask(step.p);
    const int key = step.job.first_key + row + unhoisted(16 * warp + row_of_slot(0));
    hide_scores(scores, first_query + column,
                [&](int r) { return mask.queries_seeing(key + 8 * r); });
  }
  scores.for_each([&](float& score, int, int c) {
    score = fast_exp2(fmaf(score, scale * kLog2e, -lse_log2[c]));
  });
}

// Keys start at `row` of their tile and queries at `column`. meanwhile() runs during the products.
template <class C, int kColumns, class Meanwhile>
WHEELMILL_DEVICE ScoreGradients<kColumns> differentiate_scores(BackwardInputs<C>& in,
                                                               const Step& step, int row,
                                                               int column, int warp,
                                                               Meanwhile meanwhile) {
  using PerQuery = PerColumn<kColumns, kColumns <= (C::kSoftcap ? 32 : 64)>;
  const Problem& p = step.p;
  const unsigned stage = step.item % C::kStages;
  Accumulator<16, kColumns> scores, dp;
  const PerQuery lse_log2(in.rows[stage].lse_log2 + column);
  wgmma_async<C::kType, C::kKeyDim, Into::replace>(scores, rows_of(in.k, row),
                                                   rows_of(in.q[stage], column));
  wgmma_async<C::kType, C::kValueDim, Into::replace>(dp, rows_of(in.v, row),
                                                     rows_of(in.dout[stage], column));
  meanwhile();
  wgmma_wait<1>(scores);

  const auto exponentiate = [&](float scale) {
    weigh_scores(scores, step, row, in.rows[stage].first_query, column, warp, scale, lse_log2);
  };
  if constexpr (C::kSoftcap) {
    const float inside_cap = __fdividef(p.scale, p.softcap);
    scores.for_each([&](float& score, int, int) { score = fast_tanh(score * inside_cap); });
  } else {
    exponentiate(p.scale);
  }
  // This wait is long over, but stops ptxas from moving the wait for dP before the work above.
  fence_registers(scores);
  in.q_ring.wait(step.item);
  const PerQuery delta(in.rows[stage].delta + column);
  wgmma_wait<0>(dp);
  dp.for_each([&](float& value, int, int c) { value -= delta[c]; });
  if constexpr (C::kSoftcap) {
    dp.for_each(
        [&](float& value, int r, int c) { value *= 1 - scores.at(r, c) * scores.at(r, c); });
    exponentiate(p.softcap);
  }
  dp.for_each([&](float& value, int r, int c) { value *= scores.at(r, c); });
  return {scores.template rounded<C::kType>(), dp.template rounded<C::kType>()};
}

// This does the same where registers cannot hold S and dP at once, so dS is made from the rounded
// P.
template <class C>
WHEELMILL_DEVICE ScoreGradients<C::kQueries> differentiate_scores_in_turn(BackwardInputs<C>& in,
                                                                          const Step& step, int row,
                                                                          int warp) {
  static_assert(!C::kSoftcap);
  const unsigned stage = step.item % C::kStages;
  const auto& rows = in.rows[stage];
  Accumulator<16, C::kQueries> scores, dp;
  const PerColumn<C::kQueries, true> lse_log2(rows.lse_log2);
  wgmma_async<C::kType, C::kKeyDim, Into::replace>(scores, rows_of(in.k, row),
                                                   rows_of(in.q[stage]));
  wgmma_wait<0>(scores);
  weigh_scores(scores, step, row, rows.first_query, 0, warp, step.p.scale, lse_log2);
  auto p = scores.template rounded<C::kType>();
  fence_registers(p);

  const PerColumn<C::kQueries, false> delta(rows.delta);
  wgmma_async<C::kType, C::kValueDim, Into::replace>(dp, rows_of(in.v, row),
                                                     rows_of(in.dout[stage]));
  wgmma_wait<0>(dp);
  dp.for_each([&](float& value, int r, int c) {
    value = (value - delta[c]) * p.template at<C::kType>(r, c);
  });
  return {p, dp.template rounded<C::kType>()};
}

}  // namespace wheelmill::hopper
