/* See blocks.h. A row of a macroblock fills an SSE2 register, which every x86-64 has. */
#include <emmintrin.h>

static inline __m128i load_128(const void *from) { return _mm_loadu_si128(from); }
static inline __m128i row_of(Rows rows, int y) { return load_128(rows.first + y * rows.stride); }

static inline bool rows_equal(Rows a, Rows b, int count) {
    for (int top = 0; top < count; top += 8) {
        __m128i differs = _mm_setzero_si128();
        for (int y = top; y < top + 8; y++) differs |= row_of(a, y) ^ row_of(b, y);
        if (_mm_movemask_epi8(_mm_cmpeq_epi8(differs, _mm_setzero_si128())) != 0xFFFF) return false;
    }
    return true;
}

static inline void block_differences(Rows a, Rows b, int count, uint16_t sums[]) {
    for (int top = 0; top < count; top += 4) {
        __m128i left = _mm_setzero_si128(), right = left;
        for (int y = top; y < top + 4; y += 2) {
            /* The instruction sums eight bytes, so it is given two rows of each block. */
            __m128i a0 = row_of(a, y), a1 = row_of(a, y + 1), b0 = row_of(b, y),
                    b1 = row_of(b, y + 1);
            left += _mm_sad_epu8(_mm_unpacklo_epi32(a0, a1), _mm_unpacklo_epi32(b0, b1));
            right += _mm_sad_epu8(_mm_unpackhi_epi32(a0, a1), _mm_unpackhi_epi32(b0, b1));
        }
        __m128i all = _mm_packs_epi32(left, right);
        _mm_storel_epi64((void *)(sums + top), _mm_packs_epi32(all, all));
    }
}

/* Four pixels, in the low four of eight 16-bit lanes. */
static inline __m128i block_row(const uint8_t *first) {
    int32_t pixels;
    memcpy(&pixels, first, 4);
    return _mm_unpacklo_epi8(_mm_cvtsi32_si128(pixels), _mm_setzero_si128());
}

static inline void forward_columns(__m128i v[4]) {
    __m128i outer = _mm_add_epi16(v[0], v[3]), inner = _mm_add_epi16(v[1], v[2]);
    __m128i outer_slope = _mm_sub_epi16(v[0], v[3]), inner_slope = _mm_sub_epi16(v[1], v[2]);
    v[0] = _mm_add_epi16(outer, inner), v[2] = _mm_sub_epi16(outer, inner);
    v[1] = _mm_add_epi16(_mm_slli_epi16(outer_slope, 1), inner_slope);
    v[3] = _mm_sub_epi16(outer_slope, _mm_slli_epi16(inner_slope, 1));
}

static inline void transpose_16(__m128i v[4]) {
    __m128i top = _mm_unpacklo_epi16(v[0], v[1]), bottom = _mm_unpacklo_epi16(v[2], v[3]);
    v[0] = _mm_unpacklo_epi32(top, bottom), v[1] = _mm_srli_si128(v[0], 8);
    v[2] = _mm_unpackhi_epi32(top, bottom), v[3] = _mm_srli_si128(v[2], 8);
}

static inline void transform(const uint8_t *source, const uint8_t *prediction,
                             int16_t coefficients[16]) {
    __m128i v[4];
    for (int y = 0; y < 4; y++)
        v[y] = _mm_sub_epi16(block_row(source + y * MB), block_row(prediction + y * MB));
    forward_columns(v), transpose_16(v), forward_columns(v), transpose_16(v);
    _mm_storeu_si128((void *)coefficients, _mm_unpacklo_epi64(v[0], v[1]));
    _mm_storeu_si128((void *)(coefficients + 8), _mm_unpacklo_epi64(v[2], v[3]));
}

static inline int quantise(const Quantiser *quantiser, int16_t coefficients[16],
                           int16_t levels[16]) {
    __m128i rounding = _mm_set1_epi32(quantiser->rounding),
            shift = _mm_cvtsi32_si128(quantiser->shift);
    int16_t unscanned[16];
    for (int i = 0; i < 16; i += 8) {
        __m128i value = load_128(coefficients + i), sign = _mm_srai_epi16(value, 15);
        __m128i size = _mm_sub_epi16(value ^ sign, sign), scale = load_128(quantiser->scale + i);
        __m128i low = _mm_mullo_epi16(size, scale), high = _mm_mulhi_epi16(size, scale);
        __m128i first = _mm_add_epi32(_mm_unpacklo_epi16(low, high), rounding);
        __m128i second = _mm_add_epi32(_mm_unpackhi_epi16(low, high), rounding);
        size = _mm_packs_epi32(_mm_sra_epi32(first, shift), _mm_sra_epi32(second, shift));
        __m128i level = _mm_sub_epi16(size ^ sign, sign);
        _mm_storeu_si128((void *)(unscanned + i), level);
        _mm_storeu_si128((void *)(coefficients + i),
                         _mm_mullo_epi16(level, load_128(quantiser->step + i)));
    }
    int count = 0;
    for (int place = 0; place < 16; place++) {
        levels[place] = unscanned[zigzag[place]];
        count += levels[place] != 0;
    }
    return count;
}

static inline void inverse_columns(__m128i v[4]) {
    __m128i sum = _mm_add_epi32(v[0], v[2]), difference = _mm_sub_epi32(v[0], v[2]);
    __m128i inner = _mm_sub_epi32(_mm_srai_epi32(v[1], 1), v[3]);
    __m128i outer = _mm_add_epi32(v[1], _mm_srai_epi32(v[3], 1));
    v[0] = _mm_add_epi32(sum, outer), v[1] = _mm_add_epi32(difference, inner);
    v[2] = _mm_sub_epi32(difference, inner), v[3] = _mm_sub_epi32(sum, outer);
}

static inline void transpose_32(__m128i v[4]) {
    __m128i even[2] = {_mm_unpacklo_epi32(v[0], v[2]), _mm_unpackhi_epi32(v[0], v[2])};
    __m128i odd[2] = {_mm_unpacklo_epi32(v[1], v[3]), _mm_unpackhi_epi32(v[1], v[3])};
    for (int i = 0; i < 2; i++) {
        v[2 * i] = _mm_unpacklo_epi32(even[i], odd[i]);
        v[2 * i + 1] = _mm_unpackhi_epi32(even[i], odd[i]);
    }
}

static inline bool add_residual(const int16_t coefficients[16], uint8_t *prediction) {
    __m128i v[4], is_safe = _mm_set1_epi32(-1);
    for (int y = 0; y < 4; y++) {
        __m128i row = _mm_loadl_epi64((const void *)(coefficients + 4 * y));
        v[y] = _mm_srai_epi32(_mm_unpacklo_epi16(row, row), 16);
    }
    transpose_32(v), inverse_columns(v), transpose_32(v), inverse_columns(v);
    for (int y = 0; y < 4; y++) {
        is_safe &= _mm_cmplt_epi32(v[y], _mm_set1_epi32(MAX_SCALED_RESIDUAL));
        is_safe &= _mm_cmpgt_epi32(v[y], _mm_set1_epi32(-MAX_SCALED_RESIDUAL));
        __m128i residual = _mm_srai_epi32(_mm_add_epi32(v[y], _mm_set1_epi32(32)), 6);
        __m128i sum =
            _mm_add_epi16(_mm_packs_epi32(residual, residual), block_row(prediction + y * MB));
        int32_t pixels = _mm_cvtsi128_si32(_mm_packus_epi16(sum, sum));
        memcpy(prediction + y * MB, &pixels, 4);
    }
    return _mm_movemask_epi8(is_safe) == 0xFFFF;
}
