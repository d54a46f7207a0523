/* See blocks.h. */
#include <arm_neon.h>

static inline uint8x16_t row_of(Rows rows, int y) { return vld1q_u8(rows.first + y * rows.stride); }

static inline bool rows_equal(Rows a, Rows b, int count) {
    for (int top = 0; top < count; top += 8) {
        uint8x16_t differs = vdupq_n_u8(0);
        for (int y = top; y < top + 8; y++) differs |= row_of(a, y) ^ row_of(b, y);
        if (vmaxvq_u32(vreinterpretq_u32_u8(differs))) return false;
    }
    return true;
}

static inline void block_differences(Rows a, Rows b, int count, uint16_t sums[]) {
    for (int top = 0; top < count; top += 4) {
        uint16x8_t pairs = vdupq_n_u16(0);
        for (int y = top; y < top + 4; y++)
            pairs = vpadalq_u8(pairs, vabdq_u8(row_of(a, y), row_of(b, y)));
        vst1_u16(sums + top, vget_low_u16(vpaddq_u16(pairs, pairs)));
    }
}

static inline uint8x8_t two_block_rows(const uint8_t *first) {
    uint32_t top, bottom;
    memcpy(&top, first, 4), memcpy(&bottom, first + MB, 4);
    return vreinterpret_u8_u32((uint32x2_t){top, bottom});
}

static inline void forward_columns(int16x4_t v[4]) {
    int16x4_t outer = v[0] + v[3], inner = v[1] + v[2];
    int16x4_t outer_slope = v[0] - v[3], inner_slope = v[1] - v[2];
    v[0] = outer + inner, v[1] = outer_slope + outer_slope + inner_slope;
    v[2] = outer - inner, v[3] = outer_slope - inner_slope - inner_slope;
}

static inline void transpose_16(int16x4_t v[4]) {
    int16x4x2_t top = vtrn_s16(v[0], v[1]), bottom = vtrn_s16(v[2], v[3]);
    for (int i = 0; i < 2; i++) {
        int32x2x2_t columns =
            vtrn_s32(vreinterpret_s32_s16(top.val[i]), vreinterpret_s32_s16(bottom.val[i]));
        v[i] = vreinterpret_s16_s32(columns.val[0]),
        v[i + 2] = vreinterpret_s16_s32(columns.val[1]);
    }
}

static inline void transform(const uint8_t *source, const uint8_t *prediction,
                             int16_t coefficients[16]) {
    int16x4_t v[4];
    for (int y = 0; y < 4; y += 2) {
        uint16x8_t rows =
            vsubl_u8(two_block_rows(source + y * MB), two_block_rows(prediction + y * MB));
        v[y] = vreinterpret_s16_u16(vget_low_u16(rows));
        v[y + 1] = vreinterpret_s16_u16(vget_high_u16(rows));
    }
    forward_columns(v), transpose_16(v), forward_columns(v), transpose_16(v);
    vst1q_s16(coefficients, vcombine_s16(v[0], v[1]));
    vst1q_s16(coefficients + 8, vcombine_s16(v[2], v[3]));
}

static inline int quantise(const Quantiser *quantiser, int16_t coefficients[16],
                           int16_t levels[16]) {
    static const uint8_t scan_bytes[32] = {0,  1,  2,  3,  8,  9,  16, 17, 10, 11, 4,
                                           5,  6,  7,  12, 13, 18, 19, 24, 25, 26, 27,
                                           20, 21, 14, 15, 22, 23, 28, 29, 30, 31};
    int32x4_t rounding = vdupq_n_s32(quantiser->rounding), shift = vdupq_n_s32(-quantiser->shift);
    uint8x16x2_t unscanned;
    uint16x8_t count = vdupq_n_u16(0);
    for (int half = 0; half < 2; half++) {
        int16x8_t value = vld1q_s16(coefficients + 8 * half), size = vabsq_s16(value);
        int16x8_t scale = vld1q_s16(quantiser->scale + 8 * half);
        int32x4_t low =
            vshlq_s32(vmlal_s16(rounding, vget_low_s16(size), vget_low_s16(scale)), shift);
        int32x4_t high = vshlq_s32(vmlal_high_s16(rounding, size, scale), shift);
        size = vmovn_high_s32(vmovn_s32(low), high);
        int16x8_t level = vbslq_s16(vcltzq_s16(value), vnegq_s16(size), size);
        vst1q_s16(coefficients + 8 * half, vmulq_s16(level, vld1q_s16(quantiser->step + 8 * half)));
        count = vsubq_u16(count, vtstq_s16(level, level));
        unscanned.val[half] = vreinterpretq_u8_s16(level);
    }
    for (int half = 0; half < 2; half++) {
        uint8x16_t scanned = vqtbl2q_u8(unscanned, vld1q_u8(scan_bytes + 16 * half));
        vst1q_s16(levels + 8 * half, vreinterpretq_s16_u8(scanned));
    }
    return vaddvq_u16(count);
}

static inline void inverse_columns(int32x4_t v[4]) {
    int32x4_t sum = v[0] + v[2], difference = v[0] - v[2];
    int32x4_t inner = (v[1] >> 1) - v[3], outer = v[1] + (v[3] >> 1);
    v[0] = sum + outer, v[1] = difference + inner, v[2] = difference - inner, v[3] = sum - outer;
}

static inline void transpose_32(int32x4_t v[4]) {
    int32x4x2_t even = vzipq_s32(v[0], v[2]), odd = vzipq_s32(v[1], v[3]);
    for (int i = 0; i < 2; i++) {
        int32x4x2_t columns = vzipq_s32(even.val[i], odd.val[i]);
        v[2 * i] = columns.val[0], v[2 * i + 1] = columns.val[1];
    }
}

static inline bool add_residual(const int16_t coefficients[16], uint8_t *prediction) {
    int16x4x4_t columns = vld4_s16(coefficients);
    int32x4_t v[4], largest = vdupq_n_s32(0);
    for (int i = 0; i < 4; i++) v[i] = vmovl_s16(columns.val[i]);
    inverse_columns(v), transpose_32(v), inverse_columns(v);
    for (int y = 0; y < 4; y += 2) {
        largest = vmaxq_s32(largest, vmaxq_s32(vabsq_s32(v[y]), vabsq_s32(v[y + 1])));
        int16x8_t residual = vrshrn_high_n_s32(vrshrn_n_s32(v[y], 6), v[y + 1], 6);
        uint16x8_t sum =
            vaddw_u8(vreinterpretq_u16_s16(residual), two_block_rows(prediction + y * MB));
        uint32x2_t rows = vreinterpret_u32_u8(vqmovun_s16(vreinterpretq_s16_u16(sum)));
        uint32_t top = rows[0], bottom = rows[1];
        memcpy(prediction + y * MB, &top, 4), memcpy(prediction + (y + 1) * MB, &bottom, 4);
    }
    return vmaxvq_s32(largest) < MAX_SCALED_RESIDUAL;
}
