// What emitted code needs both on an NPU and in the host model.

#define tw_min(a, b) ((b) < (a) ? (b) : (a))

#define tw_max(a, b) ((b) > (a) ? (b) : (a))

#define tw_abs(a) ((a) < 0 ? -(a) : (a))

#define tw_floordiv(a, b) ((a) / (b) - ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))

#define tw_floormod(a, b) ((a) % (b) + (b) * ((a) % (b) != 0 && ((a) < 0) != ((b) < 0)))

#define tw_shift_left(a, b, bits) (uint64_t(b) < bits ? (a) << (b) : 0)

#define tw_shift_right(a, b, bits) (uint64_t(b) < bits ? (a) >> (b) : (a) >> (bits - 1) >> 1)

// An integer that a float holds exactly, and that rounds to the same bfloat16: the low bits leave only whether any was
// set.
#define tw_low_bits(x) \
  ((x) / (1ll << 24) == 0 ? 0 : (1ll << ((x) / (1ll << 37) == 0 ? 13 : (x) / (1ll << 50) == 0 ? 26 : 40)) - 1)
#define tw_round_to_odd(x) (((x) | (((x) & tw_low_bits(x)) + tw_low_bits(x))) & ~tw_low_bits(x))

// The vendor's function counts its argument down.
#define tw_first_lanes(mask, bits, count)    \
  do {                                       \
    uint32_t tw_left = count;                \
    mask = asc_update_mask_b##bits(tw_left); \
  } while (false)

// Rounds correctly: of asc_div's quotient and its two neighbours, it takes the one that leaves the least remainder.
// The remainders are those of the significands, so that they cannot underflow.
__simd_callee__ inline void tw_divide(vector_float& result, vector_float a, vector_float b, vector_bool mask) {
  vector_uint32_t fraction, one, x, y, scale, guess, best;
  vector_float quotient, least, left;
  vector_bool is_nonzero, is_normal, is_better;
  asc_div(quotient, a, b, mask);
  asc_abs(left, quotient, mask);
  asc_gt_scalar(is_nonzero, left, 0.0f, mask);
  asc_le_scalar(is_normal, left, 0x1.fffffep127f, is_nonzero);
  asc_duplicate_scalar(fraction, 0x007fffffu, mask);
  asc_duplicate_scalar(one, 0x3f800000u, mask);
  asc_and(x, (vector_uint32_t&)a, fraction, mask);
  asc_or(x, x, one, mask);
  asc_and(y, (vector_uint32_t&)b, fraction, mask);
  asc_or(y, y, one, mask);
  asc_sub(scale, x, (vector_uint32_t&)a, mask);
  asc_sub(scale, scale, y, mask);
  asc_add(scale, scale, (vector_uint32_t&)b, mask);
  asc_neg((vector_float&)y, (vector_float&)y, mask);
  asc_duplicate_scalar(least, 4.0f, mask);
  best = (vector_uint32_t&)quotient;
  for (uint16_t step = 0; step < 3; ++step) {
    vector_uint32_t scaled;
    asc_add_scalar(guess, (vector_uint32_t&)quotient, step - 1u, mask);
    asc_add(scaled, guess, scale, mask);
    left = (vector_float&)x;
    asc_mula(left, (vector_float&)scaled, (vector_float&)y, mask);
    asc_abs(left, left, mask);
    asc_lt(is_better, left, least, is_normal);
    asc_select(least, left, least, is_better);
    asc_select(best, guess, best, is_better);
  }
  result = (vector_float&)best;
}

#define tw_zero_l1(tile, runs, blocks, gap)   \
  asc_fill_l1((__cbuf__ uint32_t*)(tile), 0u, \
              {.repeat = uint64_t(runs), .blk_num = uint64_t(blocks), .dst_gap = uint64_t(gap)})
