// Online softmax, in base 2, and the forward epilogue that follows from it.
#pragma once

#include "common/fragment.cuh"
#include "common/sequence.cuh"

namespace wheelmill {

// Stands for the maximum of no scores. Being finite, it spares every -inf - -inf check.
inline constexpr float kNoScore = -1e30F;

struct RowResult {
  float scale;  // turns the weighted sum of values into the output
  float lse;
};

// Ends a row whose weights, taken relative to 2^reference, add up to `total`.
WHEELMILL_DEVICE RowResult finish_row(const Problem& p, int head, float reference, float total) {
  float weight = 1;
  if (p.sinks != nullptr) {
    const float sink = p.sinks[head] * kLog2e;
    const float top = fmaxf(reference, sink);
    weight = fast_exp2(reference - top);
    total = total * weight + fast_exp2(sink - top);
    reference = top;
  }
  if (total == 0) return {0, INFINITY};
  return {__fdividef(weight, total), (reference + __log2f(total)) * kLn2};
}

template <int kRows>
class OnlineSoftmax {
 public:
  // `scale` turns a score into a base-2 logit, and is positive.
  explicit WHEELMILL_DEVICE OnlineSoftmax(float scale) : scale_(scale) {
#pragma unroll
    for (int r = 0; r < kSlots; ++r) {
      reference_[r] = kNoScore;
      total_[r] = 0;
    }
  }

  // Turns scores into weights, and brings the output so far to the same reference.
  template <int kColumns, int kDim>
  WHEELMILL_DEVICE void absorb(Accumulator<kRows, kColumns>& scores,
                               Accumulator<kRows, kDim>& output) {
    follow_maximum(scores);
    rescale(output);
    exponentiate(scores);
  }

  // The three steps of absorb(), for kernels whose output is still in flight during two of them.
  template <int kColumns>
  WHEELMILL_DEVICE void follow_maximum(Accumulator<kRows, kColumns>& scores) {
    bool moved = false;
#pragma unroll
    for (int r = 0; r < kSlots; ++r) {
      float top = scores.at(r, 0);
#pragma unroll
      for (int c = 1; c < kColumns / 4; ++c) top = fmaxf(top, scores.at(r, c));
      top = max_across<4>(top) * scale_;
      const bool outgrown = top > reference_[r] + kHeadroom;
      correction_[r] = outgrown ? fast_exp2(reference_[r] - top) : 1.0F;
      reference_[r] = outgrown ? top : reference_[r];
      total_[r] *= correction_[r];
      moved |= outgrown;
    }
    moved_ = __any_sync(kWholeWarp, moved);
  }

  template <int kColumns>
  WHEELMILL_DEVICE void exponentiate(Accumulator<kRows, kColumns>& scores) {
    scores.for_each([&](float& score, int r, int) {
      score = fast_exp2(fmaf(score, scale_, -reference_[r]));
      total_[r] += score;
    });
  }

  template <int kColumns>
  WHEELMILL_DEVICE void rescale(Accumulator<kRows, kColumns>& output) const {
    if (moved_) output.for_each([&](float& value, int r, int) { value *= correction_[r]; });
  }

  WHEELMILL_DEVICE float reference(int r) const { return reference_[r]; }

  // Lanes keep partial sums until they are asked for. The whole warp must call this.
  WHEELMILL_DEVICE float total(int r) const { return sum_across<4>(total_[r]); }

 private:
  static constexpr int kSlots = kRows / 8;
  // A row's reference trails its maximum by up to this much, so that the output is seldom
  // rescaled after the first tile. Weights then reach 2^8, well within fp16.
  static constexpr float kHeadroom = 8;

  float scale_;
  float reference_[kSlots];
  float total_[kSlots];
  float correction_[kSlots];
  bool moved_;
};

// Normalises and writes a warp's rows of the output, and their log-sum-exp.
template <Dtype kType, int kRows, int kDim>
WHEELMILL_DEVICE void store_output(const Problem& p, const Span& queries, int head, int first_query,
                                   const OnlineSoftmax<kRows>& softmax,
                                   Accumulator<kRows, kDim>& output) {
  const int rows = queries.length - first_query;
  float* lse = row_pointer<float>(p.lse, queries, head, first_query);
  float scales[kRows / 8];
#pragma unroll
  for (int r = 0; r < kRows / 8; ++r) {
    const RowResult row = finish_row(p, head, softmax.reference(r), softmax.total(r));
    scales[r] = row.scale * p.dropout.keep_scale;
    if (lane_index() % 4 == 0 && row_of_slot(r) < rows) lse[row_of_slot(r)] = row.lse;
  }
  store_matrix<kType>(
      output, [&](int r) { return scales[r]; }, row_pointer(p.out, queries, head, first_query),
      p.out.row_stride, rows, p.head_dim);
}

}  // namespace wheelmill
