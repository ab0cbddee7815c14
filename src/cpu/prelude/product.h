// Matrix products, a panel of b's columns at a time. The panel stays in the nearest cache while a's rows pass over it,
// and the sums for a few rows of it stay in registers for the whole depth.

// Rows of a tensor that the program will load next, to be fetched into the cache a few lines at a time.
struct tw_ahead {
  const char* row;
  long stride, rows, bytes;
  long at = 0;
  long lines() const { return rows * (bytes / 64 + 1); }
  void fetch(long count) {
    for (; count > 0 && rows > 0; --count) {
      __builtin_prefetch(row + tw_min(at, bytes - 1), 0, 2);
      if ((at += 64) > bytes) at = 0, row += stride, --rows;
    }
  }
};

// The sizes of a product, and its operands' strides. The rows of b and c are contiguous.
struct tw_shape {
  long m, n, k, a_row, a_step, b_row, c_row;
};

// Six rows of sums, one row of b and one element of a just fit in 16 registers, or in 32 at twice the width.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tw_panel_vectors = 4;
#else
constexpr int tw_panel_vectors = 2;
#endif

template <tw_shape Shape, int Rows, int Vectors, int Lanes, class T>
tw_inline void tw_multiply_rows(const T* a, const T* b, T* c, bool clear) {
  const auto place = [&](int sum) { return c + sum / Vectors * Shape.c_row + sum % Vectors * Lanes; };
  tw_vector<T, Lanes> sums[Rows * Vectors] = {};
  if (!clear) {
#pragma GCC unroll 24
    for (int s = 0; s < Rows * Vectors; ++s) sums[s] = tw_load<Lanes>(place(s));
  }
#pragma GCC unroll 24
  for (int s = 0; s < Rows * Vectors; s += 2) __builtin_prefetch(place(s) + Rows * Shape.c_row);
#pragma GCC unroll 4
  for (int k = 0; k < Shape.k; ++k, a += Shape.a_step, b += Shape.b_row) {
#pragma GCC unroll 24
    for (int s = 0; s < Rows * Vectors; ++s) {
      sums[s] += a[s / Vectors * Shape.a_row] * tw_load<Lanes>(b + s % Vectors * Lanes);
    }
  }
#pragma GCC unroll 24
  for (int s = 0; s < Rows * Vectors; ++s) tw_store(place(s), sums[s]);
}

// The columns from `First` on, in panels of this width and then of ever smaller ones. Groups of rows are as even as
// can be, since a short one could not keep the multipliers busy.
template <tw_shape Shape, long First, int Vectors, int Lanes, class T>
__attribute__((noinline)) static void tw_multiply_panels(const T* a, const T* b, T* c, bool clear, tw_ahead one,
                                                         tw_ahead other) {
  constexpr long width = Vectors * Lanes, panels = (Shape.n - First) / width, last = First + panels * width;
  constexpr long groups = (Shape.m + 5) / 6, rows = (Shape.m + groups - 1) / groups;
  constexpr long in_full_groups = (Shape.m - (rows - 1) * groups) * rows;
  if constexpr (panels > 0) {
    const long of_one = one.lines() / (panels * groups) + 1, of_other = other.lines() / (panels * groups) + 1;
    for (long n = First; n < last; n += width) {
      for (long m = 0; m < Shape.m; m += m < in_full_groups ? rows : rows - 1) {
        one.fetch(of_one);
        other.fetch(of_other);
        const T* left = a + m * Shape.a_row;
        T* sums = c + m * Shape.c_row + n;
        if (m < in_full_groups) {
          tw_multiply_rows<Shape, rows, Vectors, Lanes>(left, b + n, sums, clear);
        } else if constexpr (in_full_groups < Shape.m) {
          tw_multiply_rows<Shape, rows - 1, Vectors, Lanes>(left, b + n, sums, clear);
        }
      }
    }
  }
  if constexpr (last < Shape.n) {
    tw_multiply_panels<Shape, last, (Vectors + 1) / 2, (Vectors > 1 ? Lanes : Lanes / 2)>(a, b, c, clear, one, other);
  }
}

// c += a * b, or c = a * b if `clear`. Then come up to two boxes to fetch meanwhile: the corner, the stride of the
// rows, their number and their length, all in bytes.
template <long... Shape, class T>
tw_inline void tw_multiply(const T* a, const T* b, T* c, bool clear, const void* one = nullptr, long one_stride = 0,
                           long one_rows = 0, long one_bytes = 0, const void* other = nullptr, long other_stride = 0,
                           long other_rows = 0, long other_bytes = 0) {
  tw_multiply_panels<tw_shape{Shape...}, 0, tw_panel_vectors, tw_lanes * 4 / sizeof(T)>(
      a, b, c, clear, {(const char*)one, one_stride, one_rows, one_bytes},
      {(const char*)other, other_stride, other_rows, other_bytes});
}

// Transposes a square of vectors: swaps the two off-diagonal corners of each square of twice this `Size`, and so on.
template <int Size, class T>
tw_inline void tw_swap_corners(tw_vector<T> (&rows)[tw_lanes]) {
#pragma GCC unroll 16
  for (int row = 0; row < tw_lanes; ++row) {
    if (row & Size) continue;
    const tw_vector<T> upper = rows[row], lower = rows[row + Size];
    rows[row] = tw_shuffle(upper, lower, [](int i) { return i & Size ? tw_lanes + i - Size : i; });
    rows[row + Size] = tw_shuffle(upper, lower, [](int i) { return i & Size ? tw_lanes + i : i + Size; });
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
