/* Sixteen pixels a step; the plain kernels finish each row. */
#include "kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

static inline uint8x16_t luma(uint8x16x4_t pixels) {
    const uint8x16_t blue = vdupq_n_u8(Y_BLUE), green = vdupq_n_u8(Y_GREEN),
                     red = vdupq_n_u8(Y_RED);
    uint16x8_t low = vmull_u8(vget_low_u8(pixels.val[0]), vget_low_u8(blue));
    low = vmlal_u8(low, vget_low_u8(pixels.val[1]), vget_low_u8(green));
    low = vmlal_u8(low, vget_low_u8(pixels.val[2]), vget_low_u8(red));
    uint16x8_t high = vmull_high_u8(pixels.val[0], blue);
    high = vmlal_high_u8(high, pixels.val[1], green);
    high = vmlal_high_u8(high, pixels.val[2], red);
    const uint16x8_t bias = vdupq_n_u16(Y_BIAS);
    return vaddhn_high_u16(vaddhn_u16(low, bias), high, bias);
}

static inline int16x8_t block_sums(uint8x16_t top, uint8x16_t bottom) {
    return vreinterpretq_s16_u16(vpadalq_u8(vpaddlq_u8(top), bottom));
}

/* The result is in the high byte of each lane. */
static inline uint16x8_t weigh(int16x8_t blue, int16_t blue_weight, int16x8_t red,
                               int16_t red_weight) {
    int16x8_t sum = vaddq_s16(vqrdmulhq_n_s16(blue, blue_weight), vqrdmulhq_n_s16(red, red_weight));
    return vshlq_n_u16(vreinterpretq_u16_s16(vaddq_s16(sum, vdupq_n_s16(UV_BIAS))), 1);
}

static void convert(const uint8_t *top, const uint8_t *bottom, uint8_t *luma_top,
                    uint8_t *luma_bottom, uint8_t *chroma, size_t count) {
    size_t x = 0;
    uintptr_t ahead = 2 * ((uintptr_t)bottom - (uintptr_t)top);
    for (; x + 16 <= count; x += 16) {
        /* The next two rows: the hardware does not see them coming, and this saves a quarter. */
        __builtin_prefetch((const void *)((uintptr_t)top + ahead + 4 * x));
        __builtin_prefetch((const void *)((uintptr_t)bottom + ahead + 4 * x));
        uint8x16x4_t upper = vld4q_u8(top + 4 * x), lower = vld4q_u8(bottom + 4 * x);
        vst1q_u8(luma_top + x, luma(upper));
        vst1q_u8(luma_bottom + x, luma(lower));
        int16x8_t green = block_sums(upper.val[1], lower.val[1]);
        int16x8_t blue = vshlq_n_s16(vsubq_s16(block_sums(upper.val[0], lower.val[0]), green), 5);
        int16x8_t red = vshlq_n_s16(vsubq_s16(block_sums(upper.val[2], lower.val[2]), green), 5);
        uint8x16_t u = vreinterpretq_u8_u16(weigh(blue, U_BLUE, red, U_RED));
        uint8x16_t v = vreinterpretq_u8_u16(weigh(blue, V_BLUE, red, V_RED));
        vst1q_u8(chroma + x, vtrn2q_u8(u, v));
    }
    plain_kernels.convert(top + 4 * x, bottom + 4 * x, luma_top + x, luma_bottom + x, chroma + x,
                          count - x);
}

static inline int differ(const uint8_t *a, const uint8_t *b) {
    uint8x16_t bits = veorq_u8(vld1q_u8(a), vld1q_u8(b));
    for (int at = 16; at < 64; at += 16)
        bits = vorrq_u8(bits, veorq_u8(vld1q_u8(a + at), vld1q_u8(b + at)));
    uint32x4_t colour = vshlq_n_u32(vreinterpretq_u32_u8(bits), 8);
    return vgetq_lane_u64(vreinterpretq_u64_u32(vpmaxq_u32(colour, colour)), 0) != 0;
}

static size_t equal_head(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t x = 0;
    while (x + 16 <= count && !differ(a + 4 * x, b + 4 * x)) x += 16;
    return x + plain_kernels.equal_head(a + 4 * x, b + 4 * x, count - x);
}

static size_t equal_tail(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t left = count;
    while (left >= 16 && !differ(a + 4 * (left - 16), b + 4 * (left - 16))) left -= 16;
    return count - left + plain_kernels.equal_tail(a, b, left);
}

static void to_rgb(uint8_t *to, const uint8_t *from, size_t count) {
    /* Each 16 bytes of the result come from 32 of the source, in this order. */
    static const uint8_t order[48] = {2,  1,  0,  6,  5,  4,  10, 9,  8,  14, 13, 12,
                                      18, 17, 16, 22, 5,  4,  10, 9,  8,  14, 13, 12,
                                      18, 17, 16, 22, 21, 20, 26, 25, 8,  14, 13, 12,
                                      18, 17, 16, 22, 21, 20, 26, 25, 24, 30, 29, 28};
    size_t x = 0;
    for (; x + 16 <= count; x += 16)
        for (size_t part = 0; part < 48; part += 16) {
            uint8x16x2_t pixels = vld1q_u8_x2(from + 4 * x + part);
            vst1q_u8(to + 3 * x + part, vqtbl2q_u8(pixels, vld1q_u8(order + part)));
        }
    plain_kernels.to_rgb(to + 3 * x, from + 4 * x, count - x);
}

static void copy(uint8_t *to, const uint8_t *from, size_t bytes) {
    size_t at = 0;
    for (; at + 64 <= bytes; at += 64) vst1q_u8_x4(to + at, vld1q_u8_x4(from + at));
    plain_kernels.copy(to + at, from + at, bytes - at);
}

const Kernels neon_kernels = {"neon", convert, equal_head, equal_tail, to_rgb, copy};
#endif
