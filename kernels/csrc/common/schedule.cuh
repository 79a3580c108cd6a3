// The order in which tiles are worked on.
//
// A lane is one head of one dense sequence, or one head of a whole packed batch, and has a slot
// for each of its tiles. Lanes are taken in sections whose data fit in L2 together. Within a
// section all first slots come before all second slots, and kernels put their longest tiles first.
#pragma once

#include <algorithm>

#include "common/mask.cuh"
#include "common/sequence.cuh"

namespace wheelmill {

// Packed sequences are each given one spare slot, so that no prefix sum of tile counts is needed.
WHEELMILL_DEVICE int first_slot(const Sequences& side, int batch, int tile_rows) {
  return side.starts == nullptr ? batch * ceil_div(side.max_length, tile_rows)
                                : side.starts[batch] / tile_rows + batch;
}

struct Work {
  int batch;
  int head;
  int tile;  // may be the spare slot, past the end of its sequence
};

// How many lanes make a section, if each reads this many bytes over and over.
inline int lanes_sharing_l2(int64_t bytes_per_lane) {
  constexpr int64_t kBudget = 16 << 20;
  return static_cast<int>(std::max<int64_t>(kBudget / std::max<int64_t>(bytes_per_lane, 1), 1));
}

template <int kTileRows>
class Schedule {
 public:
  Schedule(const Sequences& side, int batch, int heads, int section)
      : starts_(side.starts),
        batch_(batch),
        heads_(heads),
        lanes_(starts_ == nullptr ? batch * heads : heads),
        slots_(starts_ == nullptr ? ceil_div(side.max_length, kTileRows)
                                  : side.rows / kTileRows + batch),
        section_(ceil_div(lanes_, ceil_div(lanes_, std::min(section, lanes_)))) {}

  __host__ __device__ int size() const { return lanes_ * slots_; }

  WHEELMILL_DEVICE Work operator[](unsigned index) const {
    const unsigned first_lane = index / (section_ * slots_) * section_;
    const unsigned width = min(section_, lanes_ - static_cast<int>(first_lane));
    const unsigned within = index - first_lane * slots_;
    const int slot = within / width;
    const int lane = first_lane + within % width;
    if (starts_ == nullptr) return {lane / heads_, lane % heads_, slot};

    const auto first_of = [&](int batch) { return first_slot({starts_}, batch, kTileRows); };
    int batch = 0;
    for (int end = batch_; end - batch > 1;) {
      const int middle = (batch + end) / 2;
      if (first_of(middle) <= slot) {
        batch = middle;
      } else {
        end = middle;
      }
    }
    // Slots before the first sequence are spare too.
    return {batch, lane, slot < first_of(batch) ? slots_ : slot - first_of(batch)};
  }

 private:
  const int* starts_;
  int batch_, heads_, lanes_, slots_, section_;
};

template <int kTileRows>
Schedule<kTileRows> schedule_queries(const Problem& p) {
  const int64_t keys_and_values = int64_t{p.keys.max_length} * p.head_dim * 4;
  return {p.queries, p.batch, p.heads, lanes_sharing_l2(keys_and_values / p.group)};
}

template <int kTileRows>
Schedule<kTileRows> schedule_keys(const Problem& p, const Sequences& keys) {
  const int64_t q_dout_and_dq = int64_t{p.queries.max_length} * p.head_dim * 8;
  return {keys, p.batch, p.kv_heads, lanes_sharing_l2(q_dout_and_dq * p.group)};
}

// The queries of a tile; none for a spare slot. Late queries see the most keys under a causal mask,
// so they go first, and a short tile takes the earliest. Tiles start at multiples of `unit`.
WHEELMILL_DEVICE Range queries_of(const Work& work, const Span& queries, int tile_rows, int unit) {
  const int end = ceil_div(queries.length, unit) * unit - work.tile * tile_rows;
  return {max(end - tile_rows, 0), end};
}

}  // namespace wheelmill
