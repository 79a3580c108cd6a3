// A warp's share of a matrix, in registers. mma.sync and wgmma lay it out alike, which is what
// lets both paths share masks, softmax and epilogues.
//
// A thread holds every eighth row, from row lane / 4, and two adjacent columns of every eight,
// from column 2 * (lane % 4). Its r-th row and c-th column are called slots.
#pragma once

#include "common/numeric.cuh"

namespace wheelmill {

WHEELMILL_DEVICE int row_of_slot(int r) { return lane_index() / 4 + 8 * r; }
WHEELMILL_DEVICE int column_of_slot(int c) { return lane_index() % 4 * 2 + c / 2 * 8 + c % 2; }

// A 16 x 16 block of words: top left, bottom left, top right, bottom right.
struct Block {
  uint32_t x[4];
};

// The left operand of a product. Its columns count words.
template <int kRows, int kColumns>
struct Operand {
  Block blocks[kRows / 16][kColumns / 16];

  WHEELMILL_DEVICE Block operator()(int m, int k) const { return blocks[m][k]; }

  template <Dtype kType>
  WHEELMILL_DEVICE float at(int r, int c) const {
    return to_float<kType>(blocks[r / 2][c / 4].x[c / 2 % 2 * 2 + r % 2] >> (c % 2 * 16));
  }
};

template <int kRows, int kColumns>
struct Accumulator {
  static constexpr int kRowSlots = kRows / 8;
  static constexpr int kColumnSlots = kColumns / 4;

  float x[kRows / 16][kColumns / 8][4];

  WHEELMILL_DEVICE float& at(int r, int c) { return x[r / 2][c / 2][r % 2 * 2 + c % 2]; }

  // Calls visit(value, row slot, column slot).
  template <class Visit>
  WHEELMILL_DEVICE void for_each(Visit visit) {
#pragma unroll
    for (int m = 0; m < kRows / 16; ++m) {
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) {
#pragma unroll
        for (int i = 0; i < 4; ++i) visit(x[m][n][i], 2 * m + i / 2, 2 * n + i % 2);
      }
    }
  }

  // `first` is a constant, and a multiple of 8.
  template <int kCount>
  WHEELMILL_DEVICE Accumulator<kRows, kCount> columns(int first) {
    Accumulator<kRows, kCount> part;
    part.for_each([&](float& value, int r, int c) { value = at(r, first / 4 + c); });
    return part;
  }

  // An e4m3 operand wants four adjacent columns in each thread. It gets the thread's own two pairs
  // instead, so the other operand must be permuted to match: see hopper/transpose.cuh.
  template <Dtype kType>
  WHEELMILL_DEVICE auto rounded() const {
    Operand<kRows, words_of(kType, kColumns)> result;
#pragma unroll
    for (int m = 0; m < kRows / 16; ++m) {
#pragma unroll
      for (int n = 0; n < words_of(kType, kColumns) / 8; ++n) {
        uint32_t* half = result.blocks[m][n / 2].x + n % 2 * 2;
        if constexpr (kType == Dtype::e4m3) {
          const float (&left)[4] = x[m][2 * n], (&right)[4] = x[m][2 * n + 1];
          half[0] = pack_e4m3(left[0], left[1], right[0], right[1]);
          half[1] = pack_e4m3(left[2], left[3], right[2], right[3]);
        } else {
          half[0] = pack<kType>(x[m][n][0], x[m][n][1]);
          half[1] = pack<kType>(x[m][n][2], x[m][n][3]);
        }
      }
    }
    return result;
  }
};

// Keeps the compiler from moving the making or the use of these registers across this point.
template <int kRows, int kColumns>
WHEELMILL_DEVICE void fence_registers(Accumulator<kRows, kColumns>& sum) {
  sum.for_each([](float& value, int, int) { asm volatile("" : "+f"(value)::"memory"); });
}

template <int kColumns>
WHEELMILL_DEVICE void fence_registers(Operand<16, kColumns>& operand) {
#pragma unroll
  for (int i = 0; i < kColumns / 4; ++i) {
    asm volatile("" : "+r"(operand.blocks[0][i / 4].x[i % 4])::"memory");
  }
}

// Transposes a 4 x 4 matrix of words of which each of four adjacent lanes holds one row.
WHEELMILL_DEVICE void transpose_across_quad(uint32_t (&words)[4]) {
#pragma unroll
  for (int step = 1; step <= 2; step *= 2) {
    const bool upper = (lane_index() & step) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & step) != 0) continue;
      const uint32_t got = __shfl_xor_sync(kWholeWarp, upper ? words[i] : words[i + step], step);
      words[i] = upper ? got : words[i];
      words[i + step] = upper ? words[i + step] : got;
    }
  }
}

// Writes the first `columns` of a matrix, times `scale`, to the rows at pointer_to(row) that are
// among the first `rows`. Lanes trade values until each has 16 adjacent bytes, so no shared memory
// or barrier is needed.
template <Dtype kType, int kRows, int kColumns, class PointerTo>
WHEELMILL_DEVICE void store_rows(Accumulator<kRows, kColumns>& matrix, float scale, int rows,
                                 int columns, PointerTo pointer_to) {
  static_assert(kColumns % 32 == 0);
  const int first_column = lane_index() % 4 * 8;
#pragma unroll
  for (int r = 0; r < kRows / 8; ++r) {
    Element* row = pointer_to(row_of_slot(r)) + first_column;
    const int limit = row_of_slot(r) < rows ? columns - first_column : 0;
#pragma unroll
    for (int column = 0; column < kColumns; column += 32) {
      uint32_t words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int c = column / 4 + 2 * i;
        words[i] = pack<kType>(matrix.at(r, c) * scale, matrix.at(r, c + 1) * scale);
      }
      transpose_across_quad(words);
      if (column < limit) {
        *reinterpret_cast<uint4*>(row + column) = {words[0], words[1], words[2], words[3]};
      }
    }
  }
}

// Writes a matrix to evenly spaced rows.
template <Dtype kType, class Matrix>
WHEELMILL_DEVICE void store_matrix(Matrix& matrix, float scale, Element* target, int64_t row_stride,
                                   int rows, int columns) {
  store_rows<kType>(matrix, scale, rows, columns,
                    [&](int row) { return target + row * row_stride; });
}

}  // namespace wheelmill
