// Matrix products, a panel of b's columns at a time. The panel stays in the nearest cache while a's rows pass over it,
// and the sums for a few rows of it stay in registers for the whole depth.

// c[m, n] += a[m, k] * b[k, n], or = if `clear`. The last four numbers are strides: b and c have contiguous rows.
template <int M, int N, int K, int ARow, int AStep, int BRow, int CRow>
struct tw_product {
  // Six rows of sums, one row of b and one element of a just fit in 16 registers, or in 32 at twice the width.
#if defined(__AVX512F__) || defined(__aarch64__)
  static constexpr int panel_vectors = 4;
#else
  static constexpr int panel_vectors = 2;
#endif
  // Groups of rows are as even as can be, since a short one could not keep the multipliers busy.
  static constexpr int groups = (M + 5) / 6, group_rows = (M + groups - 1) / groups;
  static constexpr int full_rows = (M - (group_rows - 1) * groups) * group_rows;
  template <int Rows, int Vectors, int Lanes, class T>
  tw_inline void multiply_group(const T* a, const T* b, T* c, bool clear) {
    tw_vector<T, Lanes> sums[Rows * Vectors] = {};
    if (!clear) {
#pragma GCC unroll 24
      for (int s = 0; s < Rows * Vectors; ++s) sums[s] = tw_load<Lanes>(c + s / Vectors * CRow + s % Vectors * Lanes);
    }
#pragma GCC unroll 4
    for (int k = 0; k < K; ++k, a += AStep, b += BRow) {
#pragma GCC unroll 24
      for (int s = 0; s < Rows * Vectors; ++s)
        sums[s] += a[s / Vectors * ARow] * tw_load<Lanes>(b + s % Vectors * Lanes);
    }
#pragma GCC unroll 24
    for (int s = 0; s < Rows * Vectors; ++s) tw_store(c + s / Vectors * CRow + s % Vectors * Lanes, sums[s]);
  }
  // The columns from `First` on, in panels of this width and then of ever smaller ones.
  template <int First, int Vectors, int Lanes, class T>
  __attribute__((noinline)) static void multiply_panels(const T* a, const T* b, T* c, bool clear) {
    constexpr int width = Vectors * Lanes, last = First + (N - First) / width * width;
    if constexpr (last > First) {
      for (long n = First; n < last; n += width) {
        for (long m = 0; m < full_rows; m += group_rows) {
          multiply_group<group_rows, Vectors, Lanes>(a + m * ARow, b + n, c + m * CRow + n, clear);
        }
        if constexpr (full_rows < M) {
          for (long m = full_rows; m < M; m += group_rows - 1) {
            multiply_group<group_rows - 1, Vectors, Lanes>(a + m * ARow, b + n, c + m * CRow + n, clear);
          }
        }
      }
    }
    if constexpr (last < N && Vectors > 1) multiply_panels<last, Vectors / 2, Lanes>(a, b, c, clear);
    if constexpr (last < N && Vectors == 1) multiply_panels<last, 1, Lanes / 2>(a, b, c, clear);
  }
  template <class T>
  tw_inline void multiply(const T* a, const T* b, T* c, bool clear) {
    multiply_panels<0, panel_vectors, tw_lanes * 4 / sizeof(T)>(a, b, c, clear);
  }
};

// Transposes a square of vectors: swaps the two off-diagonal corners of each square of twice this `Size`, and so on.
template <int Size, class T>
tw_inline void tw_swap_corners(tw_vector<T> (&rows)[tw_lanes]) {
#pragma GCC unroll 16
  for (int row = 0; row < tw_lanes; ++row) {
    if (row & Size) continue;
    const tw_vector<T> upper = rows[row], lower = rows[row + Size];
    rows[row] = tw_each<T>([&](int lane) { return lane & Size ? lower[lane - Size] : upper[lane]; });
    rows[row + Size] = tw_each<T>([&](int lane) { return lane & Size ? lower[lane] : upper[lane + Size]; });
  }
  if constexpr (Size > 1) tw_swap_corners<Size / 2, T>(rows);
}

// to[j, i] = from[i, j]
template <int Rows, int Columns, int FromRow, int ToRow, class T>
__attribute__((noinline)) static void tw_transpose(const T* __restrict from, T* __restrict to) {
  constexpr long whole_rows = Rows / tw_lanes * tw_lanes, whole_columns = Columns / tw_lanes * tw_lanes;
  for (long i = 0; i < whole_rows; i += tw_lanes) {
    for (long j = 0; j < whole_columns; j += tw_lanes) {
      tw_vector<T> square[tw_lanes];
#pragma GCC unroll 16
      for (int row = 0; row < tw_lanes; ++row) square[row] = tw_load(from + (i + row) * FromRow + j);
      tw_swap_corners<tw_lanes / 2, T>(square);
#pragma GCC unroll 16
      for (int row = 0; row < tw_lanes; ++row) tw_store(to + (j + row) * ToRow + i, square[row]);
    }
  }
  for (long i = 0; i < Rows; ++i) {
    for (long j = i < whole_rows ? whole_columns : 0; j < Columns; ++j) to[j * ToRow + i] = from[i * FromRow + j];
  }
}
