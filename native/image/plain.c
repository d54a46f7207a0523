/* The reference kernels, and the choice of a set at run time. */
#include "kernels.h"

#include <string.h>
#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

static uint8_t luma(const uint8_t *pixel) {
    return (uint8_t)((Y_BLUE * pixel[0] + Y_GREEN * pixel[1] + Y_RED * pixel[2] + Y_BIAS) >> 8);
}

/* Rounds as NEON's sqrdmulh and AVX2's pmulhrsw do. */
static int weigh(int value, int weight) { return (value * weight + 0x4000) >> 15; }

static void convert(const uint8_t *top, const uint8_t *bottom, uint8_t *luma_top,
                    uint8_t *luma_bottom, uint8_t *chroma, size_t count) {
    for (size_t x = 0; x < count; x += 2, top += 8, bottom += 8) {
        luma_top[x] = luma(top);
        luma_top[x + 1] = luma(top + 4);
        luma_bottom[x] = luma(bottom);
        luma_bottom[x + 1] = luma(bottom + 4);
        int green = top[1] + top[5] + bottom[1] + bottom[5];
        int blue = (top[0] + top[4] + bottom[0] + bottom[4] - green) * 32;
        int red = (top[2] + top[6] + bottom[2] + bottom[6] - green) * 32;
        chroma[x] = (uint8_t)((weigh(blue, U_BLUE) + weigh(red, U_RED) + UV_BIAS) >> 7);
        chroma[x + 1] = (uint8_t)((weigh(blue, V_BLUE) + weigh(red, V_RED) + UV_BIAS) >> 7);
    }
}

static int same(const uint8_t *a, const uint8_t *b, size_t x) {
    return memcmp(a + 4 * x, b + 4 * x, 3) == 0;
}

static size_t equal_head(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t equal = 0;
    while (equal < count && same(a, b, equal)) equal++;
    return equal;
}

static size_t equal_tail(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t equal = 0;
    while (equal < count && same(a, b, count - equal - 1)) equal++;
    return equal;
}

static void to_rgb(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t x = 0; x < count; x++, to += 3, from += 4)
        to[0] = from[2], to[1] = from[1], to[2] = from[0];
}

static void copy(uint8_t *to, const uint8_t *from, size_t bytes) { memcpy(to, from, bytes); }

const Kernels plain_kernels = {"plain", convert, equal_head, equal_tail, to_rgb, copy};

const Kernels *best_kernels(void) {
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMD) return &neon_kernels;
#elif defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return &avx2_kernels;
#endif
    return &plain_kernels;
}
