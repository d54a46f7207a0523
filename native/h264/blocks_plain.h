/* See blocks.h. */
#include <stdlib.h>

static inline bool rows_equal(Rows a, Rows b, int count) {
    for (int y = 0; y < count; y++)
        if (memcmp(a.first + y * a.stride, b.first + y * b.stride, MB)) return false;
    return true;
}

static inline void block_differences(Rows a, Rows b, int count, uint16_t sums[]) {
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int y = 0; y < count; y++)
        for (int x = 0; x < MB; x++)
            sums[y / 4 * 4 + x / 4] +=
                (uint16_t)abs(a.first[y * a.stride + x] - b.first[y * b.stride + x]);
}

static inline void forward_4(int *v, int step) {
    int outer = v[0] + v[3 * step], inner = v[step] + v[2 * step];
    int outer_slope = v[0] - v[3 * step], inner_slope = v[step] - v[2 * step];
    v[0] = outer + inner, v[step] = 2 * outer_slope + inner_slope;
    v[2 * step] = outer - inner, v[3 * step] = outer_slope - 2 * inner_slope;
}

static inline void transform(const uint8_t *source, const uint8_t *prediction,
                             int16_t coefficients[16]) {
    int values[16];
    for (int i = 0; i < 16; i++)
        values[i] = source[i / 4 * MB + i % 4] - prediction[i / 4 * MB + i % 4];
    for (int i = 0; i < 4; i++) forward_4(values + 4 * i, 1);
    for (int i = 0; i < 4; i++) forward_4(values + i, 4);
    for (int i = 0; i < 16; i++) coefficients[i] = (int16_t)values[i];
}

static inline int quantise(const Quantiser *quantiser, int16_t coefficients[16],
                           int16_t levels[16]) {
    int count = 0;
    for (int place = 0; place < 16; place++) {
        int i = zigzag[place];
        int size =
            (abs(coefficients[i]) * quantiser->scale[i] + quantiser->rounding) >> quantiser->shift;
        levels[place] = (int16_t)(coefficients[i] < 0 ? -size : size);
        coefficients[i] = (int16_t)(levels[place] * quantiser->step[i]);
        count += size != 0;
    }
    return count;
}

static inline void inverse_4(int *v, int step) {
    int sum = v[0] + v[2 * step], difference = v[0] - v[2 * step];
    int inner = (v[step] >> 1) - v[3 * step], outer = v[step] + (v[3 * step] >> 1);
    v[0] = sum + outer, v[step] = difference + inner;
    v[2 * step] = difference - inner, v[3 * step] = sum - outer;
}

static inline bool add_residual(const int16_t coefficients[16], uint8_t *prediction) {
    int values[16];
    bool is_safe = true;
    for (int i = 0; i < 16; i++) values[i] = coefficients[i];
    for (int i = 0; i < 4; i++) inverse_4(values + 4 * i, 1);
    for (int i = 0; i < 4; i++) inverse_4(values + i, 4);
    for (int i = 0; i < 16; i++) {
        uint8_t *pixel = prediction + i / 4 * MB + i % 4;
        *pixel = (uint8_t)clamp(*pixel + ((values[i] + 32) >> 6), 0, 255);
        is_safe &= abs(values[i]) < MAX_SCALED_RESIDUAL;
    }
    return is_safe;
}
