// The rest of the vendor's SIMD API: what moves data between lanes, or to and from UB.

// Across lanes.
enum tw_fold { tw_sum, tw_greatest, tw_least };
template <class R, class T>
R tw_tree(tw_fold fold, const tw_register<T>& x, const vector_bool& mask, int first, int count) {
  if (count > 1) {
    const R a = tw_tree<R>(fold, x, mask, first, count / 2),
            b = tw_tree<R>(fold, x, mask, first + count / 2, count / 2);
    return fold == tw_sum ? R(a + b) : tw_extreme(a, b, fold == tw_greatest);
  }
  if (mask.bit[first * sizeof(T)]) return R(x.lane[first]);
  const float neutral = fold == tw_sum ? 0 : fold == tw_least ? __builtin_inff() : -__builtin_inff();
  if constexpr (tw_is_float<R>) {
    return R(neutral);
  } else {
    return tw_saturated<R>(neutral);
  }
}
#define tw_reduction(name, fold, results, with_place)                                                          \
  template <class R, class T>                                                                                  \
  tw_operation void name(tw_register<R>& d, const tw_register<T>& x, const vector_bool& mask) {                \
    constexpr int lanes = 256 / sizeof(T), count = results;                                                    \
    tw_each_lane(R) d.lane[i] = i < count ? tw_tree<R>(fold, x, mask, i * lanes / count, lanes / count) : R(); \
    for (int i = with_place ? lanes : 0; i-- > 0;) {                                                           \
      const bool is_it = x.lane[i] == d.lane[0] || x.lane[i] != x.lane[i];                                     \
      if (mask.bit[i * sizeof(T)] && is_it) __builtin_memcpy(&d.lane[1], &i, sizeof(R));                       \
    }                                                                                                          \
  }
tw_reduction(asc_reduce_sum, tw_sum, 1, false);
tw_reduction(asc_reduce_max, tw_greatest, 1, true);
tw_reduction(asc_reduce_min, tw_least, 1, true);
tw_reduction(asc_reduce_sum_datablock, tw_sum, 8, false);
tw_reduction(asc_reduce_max_datablock, tw_greatest, 8, false);
tw_reduction(asc_reduce_min_datablock, tw_least, 8, false);
tw_reduction(asc_pair_reduce_sum, tw_sum, lanes / 2, false);

template <class T, class Index>
void asc_gather(tw_register<T>& d, const tw_register<T>& x, const tw_register<Index>& index) {
  tw_each_lane(T) d.lane[i] = x.lane[index.lane[i] % (256 / sizeof(T))];
}

template <class T>
void asc_squeeze(tw_register<T>& d, const tw_register<T>& x, const vector_bool& mask) {
  T* next = (d = {}).lane;
  tw_each_lane(T) if (mask.bit[i * sizeof(T)])* next++ = x.lane[i];
}
template <class T>
void asc_unsqueeze(tw_register<T>& d, const vector_bool& mask) {
  tw_each_lane(T) d.lane[i] = i == 0 ? 0 : d.lane[i - 1] + mask.bit[(i - 1) * sizeof(T)];
}
#define tw_histogram(name, counts)                                                                    \
  inline void name(vector_uint16_t& d, const vector_uint8_t& x, const vector_bool& mask) {            \
    for (int bin = 0; bin < 128; ++bin) tw_each_lane(uint8_t) d.lane[bin] += mask.bit[i] && (counts); \
  }
tw_histogram(asc_frequency_histogram_bin0, x.lane[i] == bin);
tw_histogram(asc_frequency_histogram_bin1, x.lane[i] == bin + 128);
tw_histogram(asc_cumulative_histogram_bin0, x.lane[i] <= bin);
tw_histogram(asc_cumulative_histogram_bin1, x.lane[i] <= bin + 128);

// Registers and masks both fill 256 bytes here, so one shuffle of units of `size` bytes serves both.
inline void tw_weave(void* d0, void* d1, const void* x, const void* y, int size, bool joins) {
  char from[512], to[512];
  __builtin_memcpy(from, x, 256);
  __builtin_memcpy(from + 256, y, 256);
  for (int woven = 0; woven < 512; woven += size) {
    const int apart = woven / size % 2 * 256 + woven / size / 2 * size;
    __builtin_memcpy(to + (joins ? woven : apart), from + (joins ? apart : woven), size);
  }
  __builtin_memcpy(d0, to, 256);
  __builtin_memcpy(d1, to + 256, 256);
}
#define tw_weavers(suffix, size)                                   \
  template <class V>                                               \
  void asc_intlv##suffix(V& d0, V& d1, const V& x, const V& y) {   \
    tw_weave(&d0, &d1, &x, &y, size, true);                        \
  }                                                                \
  template <class V>                                               \
  void asc_deintlv##suffix(V& d0, V& d1, const V& x, const V& y) { \
    tw_weave(&d0, &d1, &x, &y, size, false);                       \
  }
tw_weavers(, sizeof x.lane[0]);
tw_weavers(_b8, 1);
tw_weavers(_b16, 2);
tw_weavers(_b32, 4);
#define tw_packers(pack, unpack, half)                                     \
  template <class R, class T>                                              \
  void pack(tw_register<R>& d, const tw_register<T>& x) {                  \
    d = {};                                                                \
    tw_each_lane(T) d.lane[half * 256 / sizeof(T) + i] = R(x.lane[i]);     \
  }                                                                        \
  template <class R, class T>                                              \
  void unpack(tw_register<R>& d, const tw_register<T>& x) {                \
    tw_each_lane(R) d.lane[i] = x.lane[half * 256 / sizeof(R) + i];        \
  }                                                                        \
  inline void pack(vector_bool& d, const vector_bool& x) {                 \
    tw_each_lane(bool) d.bit[i] = i / 128 == half && x.bit[i % 128 * 2];   \
  }                                                                        \
  inline void unpack(vector_bool& d, const vector_bool& x) {               \
    tw_each_lane(bool) d.bit[i] = i % 2 == 0 && x.bit[half * 128 + i / 2]; \
  }
tw_packers(asc_pack_to_low, asc_unpack_lower, 0);
tw_packers(asc_pack_to_high, asc_unpack_upper, 1);

// Loads and stores. What lies past the end of a tile is undefined.
inline void tw_fetch(void* held, const void* address, long bytes, int line) {
  tw_host->check_aligned(address, bytes < 32 ? bytes : 32, line);
  __builtin_memset(held, tw_host->junk, bytes);
  __builtin_memcpy(held, address, tw_host->access(address, bytes, tw_loads_lanes, line));
}
#define tw_load(name, bytes, result)                               \
  template <class T>                                               \
  tw_operation void name(tw_register<T>& d, T* address, tw_line) { \
    T held[512 / sizeof(T)];                                       \
    tw_fetch(held, address, bytes, line);                          \
    tw_each_lane(T) d.lane[i] = result;                            \
  }
tw_load(asc_loadalign, 256, held[i]);
tw_load(asc_loadalign_brc_elem, sizeof(T), held[0]);
tw_load(asc_loadalign_brc_datablock, 32, held[i % (32 / sizeof(T))]);
tw_load(asc_loadalign_unpack, 128, i % 2 == 0 ? held[i / 2] : T());
tw_load(asc_loadalign_unpack4, 64, i % 4 == 0 ? held[i / 4] : T());
tw_load(asc_loadalign_upsample, 128, held[i / 2]);
tw_load(asc_loadalign_downsample, 512, held[2 * i]);
tw_load(asc_loadalign_brc_elem2datablock, 8 * sizeof(T), held[i * sizeof(T) / 32]);
template <class T>
void asc_loadalign_deintlv(tw_register<T>& even, tw_register<T>& odd, T* address, tw_line) {
  char held[512];
  tw_fetch(held, address, 512, line);
  tw_weave(&even, &odd, held, held + 256, sizeof(T), false);
}
#define tw_mask_load(name, bytes)                                                  \
  inline void name(vector_bool& d, uint32_t* address, tw_line) {                   \
    uint8_t held[bytes];                                                           \
    tw_fetch(held, address, bytes, line);                                          \
    tw_each_lane(bool) d.bit[i] = held[i * bytes / 256] >> i * bytes / 32 % 8 & 1; \
  }
tw_mask_load(asc_loadalign, 32);
tw_mask_load(asc_loadalign_upsample, 16);
tw_mask_load(asc_loadalign_downsample, 64);

inline void tw_store_lane(void* base, long position, const void* lane, int bytes, int line) {
  char* address = (char*)base + position * bytes;
  tw_host->check_reach(base, address, line);
  tw_host->access(address, bytes, tw_stores_lanes, line);
  __builtin_memcpy(address, lane, bytes);
}
#define tw_store(name, fraction)                                                                     \
  template <class T>                                                                                 \
  tw_operation void name(T* address, const tw_register<T>& x, const vector_bool& mask, tw_line) {    \
    constexpr int bytes = sizeof(T) / fraction;                                                      \
    tw_host->check_aligned(address, 32, line);                                                       \
    tw_each_lane(T) if (mask.bit[i * sizeof(T)]) tw_store_lane(address, i, &x.lane[i], bytes, line); \
  }
tw_store(asc_storealign, 1);
tw_store(asc_storealign_pack, 2);
tw_store(asc_storealign_pack_quarter, 4);
template <class T>
void asc_storealign_1st(T* address, const tw_register<T>& x, tw_line) {
  tw_store_lane(address, 0, x.lane, sizeof(T), line);
}
template <class T>
void asc_storealign(T* base, const tw_register<T>& x, uint16_t stride, uint16_t start, const vector_bool& mask,
                    tw_line) {
  tw_host->check_aligned(base, 32, line);
  for (int block = 0; block < 8; ++block) {
    if (__builtin_memchr(mask.bit + 32 * block, true, 32))
      tw_store_lane(base, start + block * stride, (char*)x.lane + 32 * block, 32, line);
  }
}
#define tw_mask_store(name, bytes)                                                        \
  inline void name(uint32_t* address, const vector_bool& mask, tw_line) {                 \
    uint8_t held[bytes] = {};                                                             \
    for (int i = 0; i < 8 * bytes; ++i) held[i / 8] |= mask.bit[i * 32 / bytes] << i % 8; \
    tw_host->check_aligned(address, bytes, line);                                         \
    tw_store_lane(address, 0, held, bytes, line);                                         \
  }
tw_mask_store(asc_storealign, 32);
tw_mask_store(asc_storealign_pack, 16);

template <class T>
void asc_gather_datablock(tw_register<T>& d, T* base, const vector_uint32_t& offsets, const vector_bool& mask,
                          tw_line) {
  d = {};
  for (int block = 0; block < 8; ++block) {
    if (!mask.bit[4 * block]) continue;
    tw_host->check_reach(base, (char*)base + offsets.lane[block], line);
    tw_fetch((char*)d.lane + 32 * block, (char*)base + offsets.lane[block], 32, line);
  }
}
template <class T, class Index>
tw_operation void asc_gather(tw_register<T>& d, T* base, const tw_register<Index>& index, const vector_bool& mask,
                             tw_line) {
  tw_host->check_aligned(base, 32, line);
  tw_each_lane(T) {
    const bool on = mask.bit[i * sizeof(T)];
    if (on) tw_host->check_reach(base, base + index.lane[i], line);
    if (on) tw_host->access(base + index.lane[i], sizeof(T), tw_loads_lanes, line);
    d.lane[i] = on ? base[index.lane[i]] : T();
  }
}
template <class T, class Index>
tw_operation void asc_scatter(T* base, const tw_register<T>& x, const tw_register<Index>& index,
                              const vector_bool& mask, tw_line) {
  tw_host->check_aligned(base, 32, line);
  tw_each_lane(T) if (mask.bit[i * sizeof(T)]) tw_store_lane(base, index.lane[i], &x.lane[i], sizeof(T), line);
}

enum tw_fence { VST_VLD, VST_VST, VLD_VST, VV_ALL, VS_ALL, SV_ALL };
inline void asc_mem_bar(tw_fence kind) {
  tw_host->fence(kind == VST_VLD || kind == VV_ALL, kind == VST_VST || kind == VV_ALL);
}
