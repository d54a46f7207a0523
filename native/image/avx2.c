/* Sixteen pixels a step; the plain kernels finish each row. Only these functions are built
 * for AVX2, so the extension loads on any x86-64. */
#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

/* Sixteen pixels, one 16-bit lane each, in the order 0-3, 8-11, 4-7, 12-15. */
typedef struct {
    __m256i blue, green, red;
} Channels;

AVX2 static inline __m256i load(const uint8_t *at) {
    return _mm256_loadu_si256((const __m256i *)at);
}

AVX2 static inline Channels split(const uint8_t *pixels) {
    const __m256i by_channel = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    const __m256i low_byte = _mm256_set1_epi16(0xFF);
    __m256i first = _mm256_shuffle_epi8(load(pixels), by_channel);
    __m256i second = _mm256_shuffle_epi8(load(pixels + 32), by_channel);
    __m256i blue_green = _mm256_unpacklo_epi64(first, second);
    return (Channels){_mm256_and_si256(blue_green, low_byte), _mm256_srli_epi16(blue_green, 8),
                      _mm256_and_si256(_mm256_unpackhi_epi64(first, second), low_byte)};
}

/* Narrows sixteen lanes to bytes and puts them back in pixel order. */
AVX2 static inline void store(uint8_t *to, __m256i lanes) {
    __m256i bytes = _mm256_packus_epi16(lanes, lanes);
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(bytes));
}

AVX2 static inline __m256i luma(Channels pixels) {
    __m256i sum = _mm256_set1_epi16(Y_BIAS);
    sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(pixels.blue, _mm256_set1_epi16(Y_BLUE)));
    sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(pixels.green, _mm256_set1_epi16(Y_GREEN)));
    sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(pixels.red, _mm256_set1_epi16(Y_RED)));
    return _mm256_srli_epi16(sum, 8);
}

/* Each 2x2 block's sum, in both lanes of its pair: one becomes U and the other V. */
AVX2 static inline __m256i block_sums(__m256i top, __m256i bottom) {
    const __m256i swap = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13));
    __m256i columns = _mm256_add_epi16(top, bottom);
    return _mm256_add_epi16(columns, _mm256_shuffle_epi8(columns, swap));
}

AVX2 static inline __m256i weigh(__m256i sums, __m256i green, int16_t for_u, int16_t for_v) {
    __m256i weights = _mm256_unpacklo_epi16(_mm256_set1_epi16(for_u), _mm256_set1_epi16(for_v));
    return _mm256_mulhrs_epi16(_mm256_slli_epi16(_mm256_sub_epi16(sums, green), 5), weights);
}

AVX2 static void convert(const uint8_t *top, const uint8_t *bottom, uint8_t *luma_top,
                         uint8_t *luma_bottom, uint8_t *chroma, size_t count) {
    size_t x = 0;
    for (; x + 16 <= count; x += 16) {
        Channels upper = split(top + 4 * x), lower = split(bottom + 4 * x);
        store(luma_top + x, luma(upper));
        store(luma_bottom + x, luma(lower));
        __m256i green = block_sums(upper.green, lower.green);
        __m256i sum =
            _mm256_add_epi16(weigh(block_sums(upper.blue, lower.blue), green, U_BLUE, V_BLUE),
                             weigh(block_sums(upper.red, lower.red), green, U_RED, V_RED));
        store(chroma + x, _mm256_srli_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(UV_BIAS)), 7));
    }
    _mm256_zeroupper();
    plain_kernels.convert(top + 4 * x, bottom + 4 * x, luma_top + x, luma_bottom + x, chroma + x,
                          count - x);
}

AVX2 static inline int differ(const uint8_t *a, const uint8_t *b) {
    __m256i bits = _mm256_or_si256(_mm256_xor_si256(load(a), load(b)),
                                   _mm256_xor_si256(load(a + 32), load(b + 32)));
    return !_mm256_testz_si256(bits, _mm256_set1_epi32(0xFFFFFF));
}

AVX2 static size_t equal_head(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t x = 0;
    while (x + 16 <= count && !differ(a + 4 * x, b + 4 * x)) x += 16;
    return x + plain_kernels.equal_head(a + 4 * x, b + 4 * x, count - x);
}

AVX2 static size_t equal_tail(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t left = count;
    while (left >= 16 && !differ(a + 4 * (left - 16), b + 4 * (left - 16))) left -= 16;
    return count - left + plain_kernels.equal_tail(a, b, left);
}

AVX2 static void to_rgb(uint8_t *to, const uint8_t *from, size_t count) {
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, -1, -1, -1, -1));
    const __m256i together = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
    size_t x = 0;
    /* A store is eight bytes too long, so the last pixels are left to the plain kernel. */
    for (; x + 11 <= count; x += 8) {
        __m256i halves = _mm256_shuffle_epi8(load(from + 4 * x), order);
        _mm256_storeu_si256((__m256i *)(to + 3 * x), _mm256_permutevar8x32_epi32(halves, together));
    }
    plain_kernels.to_rgb(to + 3 * x, from + 4 * x, count - x);
}

AVX2 static void copy(uint8_t *to, const uint8_t *from, size_t bytes) {
    /* Streaming loads must be aligned, and fetch a whole 64-byte line. */
    size_t at = -(uintptr_t)from & 63;
    if (at > bytes) at = bytes;
    plain_kernels.copy(to, from, at);
    for (; at + 64 <= bytes; at += 64) {
        __m256i first = _mm256_stream_load_si256((const __m256i *)(from + at));
        __m256i second = _mm256_stream_load_si256((const __m256i *)(from + at + 32));
        _mm256_storeu_si256((__m256i *)(to + at), first);
        _mm256_storeu_si256((__m256i *)(to + at + 32), second);
    }
    plain_kernels.copy(to + at, from + at, bytes - at);
}

const Kernels avx2_kernels = {"avx2", convert, equal_head, equal_tail, to_rgb, copy};
#endif
