// The vendor's API for the cube, as we read its documents, on the host. It shares no code with the compiler's layouts.

enum class asc_unit_flag_mode { DISABLE };
enum class asc_dual_dst_mode { DUAL_DST_DISABLE, DUAL_DST_SPLIT_M, DUAL_DST_SPLIT_N };
enum class asc_quant_mode { NoQuant, F322F16, F322BF16 };
enum class asc_relu_pre_mode { NONE };
struct asc_fill_value_config {
  uint64_t repeat, blk_num, dst_gap;
};

template <class Work>
void tw_queue(pipe_t pipe, int line, Work work) {
  tw_host->queue(pipe, [](const void* held) { (*(const Work*)held)(); }, &work, sizeof work, 0, line);
}
template <class T>
T* tw_run(T* start, long count, tw_use use, int line) {
  tw_host->access(start, count * sizeof(T), use, line);
  return start;
}
inline void tw_move(void* to, const void* from, long bytes, int line) {
  __builtin_memcpy(tw_run((char*)to, bytes, tw_writes, line), tw_run((const char*)from, bytes, tw_reads, line), bytes);
}

// Into L1.
static long tw_l1_rows;  // from one column of fractals to the next
inline void asc_set_gm2l1_nz_para(int matrices, int row_stride, uint16_t column_stride, int, tw_line) {
  if (matrices != 1 || row_stride != 1) tw_host->fail("the model loads one dense matrix at a time", line);
  tw_l1_rows = column_stride;
}
#define tw_matrix_load(name, transposes)                                                                              \
  template <class T>                                                                                                  \
  void name(T* l1, T* gm, uint64_t stride, asc_load_l2_cache_mode, uint16_t n, uint32_t d, uint64_t, bool, tw_line) { \
    tw_load_matrix(l1, gm, stride / sizeof(T), n, d, transposes, line);                                               \
  }
// The last fractal of each row is filled up with zeros.
template <class T>
void tw_load_matrix(T* l1, T* gm, long stride, long n, long d, bool transposes, int line) {
  constexpr long width = 32 / sizeof(T);
  tw_queue(PIPE_MTE2, line, [=, rows = tw_l1_rows] {
    tw_host->check_aligned(l1, 32, line);
    for (long i = 0; i < (transposes ? d : n); ++i) tw_run(gm + i * stride, transposes ? n : d, tw_reads, line);
    for (long first = 0; first < d; first += width) {
      T* to = tw_run(l1 + first * rows, n * width, tw_writes, line);
      for (long i = 0; i < n; ++i) {
        for (long j = first; j < first + width; ++j)
          *to++ = j >= d ? T() : gm[transposes ? j * stride + i : i * stride + j];
      }
    }
  });
}
tw_matrix_load(asc_copy_gm2l1_nd2nz, false);
tw_matrix_load(asc_copy_gm2l1_dn2nz, true);

inline void asc_fill_l1(uint32_t* l1, uint32_t value, const asc_fill_value_config& config, tw_line) {
  tw_queue(PIPE_MTE2, line, [=] {
    tw_host->check_aligned(l1, 32, line);
    for (uint64_t i = 0; i < config.repeat; ++i) {
      uint32_t* to = tw_run(l1 + i * (config.blk_num + config.dst_gap) * 8, config.blk_num * 8, tw_writes, line);
      for (uint64_t j = 0; j < config.blk_num * 8; ++j) __builtin_memcpy(to + j, &value, 4);
    }
  });
}

inline void asc_copy_ub2l1(void* l1, void* ub, uint16_t bursts, uint16_t blocks, uint16_t ub_gap, uint16_t l1_gap,
                           tw_line) {
  tw_queue(PIPE_MTE3, line, [=] {
    tw_host->check_aligned(l1, 32, line);
    tw_host->check_aligned(ub, 32, line);
    for (long i = 0; i < bursts; ++i)
      tw_move((char*)l1 + i * (blocks + l1_gap) * 32, (char*)ub + i * (blocks + ub_gap) * 32, blocks * 32, line);
  });
}

// Into L0A and L0B. Positions, steps and strides count fractals of 512 bytes.
template <class T>
void tw_feed(T* l0, T* l1, long m_step, long k_step, long l1_stride, long l0_stride, bool transposes, int line) {
  constexpr long width = 32 / sizeof(T), fractal = 16 * width;
  tw_queue(PIPE_MTE1, line, [=] {
    if (!transposes) {
      for (long k = 0; k < k_step; ++k)
        tw_move(l0 + k * l0_stride * fractal, l1 + k * l1_stride * fractal, m_step * 512, line);
      return;
    }
    const long rows = m_step * 16, columns = k_step * width;
    if (rows % width != 0 || columns % 16 != 0) tw_host->fail("a load can transpose only whole squares", line);
    for (long k = 0; k < k_step; ++k) tw_run(l1 + k * l1_stride * fractal, m_step * fractal, tw_reads, line);
    for (long k = 0; k < rows / width; ++k) tw_run(l0 + k * l0_stride * fractal, columns * width, tw_writes, line);
    for (long i = 0; i < rows; ++i) {
      for (long j = 0; j < columns; ++j)
        l0[i / width * l0_stride * fractal + j * width + i % width] =
            l1[j / width * l1_stride * fractal + i * width + j % width];
    }
  });
}
#define tw_feeder(name, transposes)                                                                              \
  template <class T>                                                                                             \
  void name(T* l0, T* l1, uint16_t m_start, uint16_t k_start, uint8_t m_step, uint8_t k_step, int16_t l1_stride, \
            uint16_t l0_stride, tw_line) {                                                                       \
    tw_feed(l0, l1 + (k_start * l1_stride + m_start) * (512 / sizeof(T)), m_step, k_step, l1_stride, l0_stride,  \
            transposes, line);                                                                                   \
  }
tw_feeder(asc_copy_l12l0a, false);
tw_feeder(asc_copy_l12l0b, false);
tw_feeder(asc_copy_l12l0a_transpose, true);
tw_feeder(asc_copy_l12l0b_transpose, true);

template <class Sum, class T>
void asc_mmad(Sum* c, T* a, T* b, uint16_t m, uint16_t k, uint16_t n, asc_unit_flag_mode, bool, bool, bool clears,
              tw_line) {
  constexpr long width = 32 / sizeof(T);
  static Sum left[65536], right[65536];  // as M x K and K x N
  tw_queue(PIPE_M, line, [=] {
    const long rows = (m + 15) / 16 * 16, columns = (n + 15) / 16 * 16, depth = (k + width - 1) / width * width;
    if (rows / 16 * (columns / 16) < 10) tw_host->linger();
    tw_run(a, rows * depth, tw_reads, line);
    tw_run(b, columns * depth, tw_reads, line);
    tw_run(c, rows * columns, tw_writes, line);
    for (long p = 0; p < k; ++p) {
      for (long i = 0; i < rows; ++i) left[i * k + p] = Sum(a[p / width * rows * width + i * width + p % width]);
      for (long j = 0; j < columns; ++j)
        right[p * columns + j] = Sum(b[p / width * columns * width + j * width + p % width]);
    }
    for (long first = 0; first < columns; first += 16) {
      for (long i = 0; i < rows; ++i) {
        Sum sums[16] = {}, *held = c + first * rows + i * 16;
        if (!clears) __builtin_memcpy(sums, held, sizeof sums);
        for (long p = 0; p < k; ++p) {
          for (int j = 0; j < 16; ++j) sums[j] += left[i * k + p] * right[p * columns + first + j];
        }
        __builtin_memcpy(held, sums, sizeof sums);
      }
    }
  });
}

// Out of L0C, into rows.
inline void asc_set_l0c_copy_nz_para(int matrices, int, int, tw_line) {
  if (matrices != 1) tw_host->fail("the model unloads one matrix at a time", line);
}
template <class R, class Sum>
void tw_unload(R* to, Sum* c, long n, long m, long stride, long c_rows, asc_quant_mode conversion, tw_combiner* combine,
               int line) {
  using enum asc_quant_mode;
  if (conversion != (__is_same(R, half) ? F322F16 : __is_same(R, bfloat16_t) ? F322BF16 : NoQuant))
    tw_host->fail("this copy's conversion does not match its types", line);
  for (long first = 0; first < n; first += 16) tw_run(c + first * c_rows, m * 16, tw_reads, line);
  for (long i = 0; i < m; ++i) {
    R* row = tw_run(to + i * stride, n, combine ? tw_updates_atomically : tw_writes, line);
    for (long j = 0; j < n; ++j) {
      const R sum = R(c[j / 16 * c_rows * 16 + i * 16 + j % 16]);
      combine ? combine(row + j, &sum, sizeof sum) : void(row[j] = sum);
    }
  }
}
template <class R, class Sum>
void asc_copy_l0c2gm(R* gm, Sum* c, uint16_t n, uint16_t m, uint32_t stride, uint16_t c_rows, asc_store_l2_cache_mode,
                     asc_unit_flag_mode, asc_quant_mode conversion, asc_relu_pre_mode, bool, bool, bool, bool,
                     tw_line) {
  tw_queue(PIPE_FIX, line,
           [=, combine = tw_atomic_mode] { tw_unload(gm, c, n, m, stride, c_rows, conversion, combine, line); });
}
template <class R, class Sum>
void asc_copy_l0c2ub(R* ub, Sum* c, uint16_t n, uint16_t m, uint32_t stride, uint16_t c_rows, int8_t vector_core,
                     asc_dual_dst_mode split, asc_unit_flag_mode, asc_quant_mode conversion, asc_relu_pre_mode, bool,
                     bool, bool, bool, tw_line) {
  const bool by_rows = split == asc_dual_dst_mode::DUAL_DST_SPLIT_M,
             by_columns = split == asc_dual_dst_mode::DUAL_DST_SPLIT_N;
  if (n * sizeof(R) % 32 != 0 || stride * sizeof(R) % 32 != 0 || (by_rows && m % 2 != 0) || (by_columns && n % 32 != 0))
    tw_host->fail("the extents of this copy into UB are misaligned", line);
  tw_queue(PIPE_FIX, line, [=] {
    tw_host->check_aligned(ub, 32, line);
    for (int core = 0; core < 2; ++core) {
      if (!by_rows && !by_columns && core != vector_core) continue;
      Sum* part = c + core * (by_rows ? m / 2 * 16 : by_columns ? n / 2 * c_rows : 0);
      tw_unload((R*)((char*)ub + core * tw_host->ub_bytes), part, n >> by_columns, m >> by_rows, stride, c_rows,
                conversion, nullptr, line);
    }
  });
}
