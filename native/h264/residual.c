/* Transforms and quantises what prediction has left: clause 8.5 of the standard, in reverse. */
#include <stdlib.h>

#include "cavlc.h"
#include "macroblock.h"

static Quantiser quantiser_for(int qp, bool intra) {
    /* By qp % 6, and by whether none, one or both of a coefficient's row and column are odd. */
    static const int steps[6][3] = {{10, 13, 16}, {11, 14, 18}, {13, 16, 20},
                                    {14, 18, 23}, {16, 20, 25}, {18, 23, 29}};
    static const int gains[3] = {16, 20, 25}; /* of the two transforms together */
    Quantiser quantiser = {.shift = 15 + qp / 6};
    /* Text has few small coefficients, so the usual dead zone would cost a decibel and save
     * nothing. */
    quantiser.rounding = intra ? (1 << quantiser.shift) / 9 * 4 : (1 << quantiser.shift) / 4;
    for (int i = 0; i < 16; i++) {
        int odd = i % 2 + i / 4 % 2, step = steps[qp % 6][odd], divisor = step * gains[odd];
        quantiser.step[i] = (int16_t)(step << qp / 6);
        quantiser.scale[i] = (int16_t)(((1 << 21) + divisor / 2) / divisor);
    }
    return quantiser;
}

Quantisers quantisers_for(int qp, int chroma_qp_index_offset, bool intra) {
    static const uint8_t from_30[] = {29, 30, 31, 32, 32, 33, 34, 34, 35, 35, 36,
                                      36, 37, 37, 37, 38, 38, 38, 39, 39, 39, 39}; /* table 8-15 */
    int index = clamp(qp + chroma_qp_index_offset, 0, 51);
    int chroma_qp = index < 30 ? index : from_30[index - 30];
    return (Quantisers){quantiser_for(qp, intra), quantiser_for(chroma_qp, intra)};
}

void code_luma_block(Macroblock *mb, const Quantiser *quantiser, int block) {
    int16_t coefficients[16];
    uint8_t *result = (uint8_t *)mb->result.luma + block_offset(block);
    transform((uint8_t *)mb->source.luma + block_offset(block), result, coefficients);
    mb->own->counts[block] = (uint8_t)quantise(quantiser, coefficients, mb->levels[block]);
    if (mb->own->counts[block]) mb->overflows |= !add_residual(coefficients, result);
}

static int16_t quantise_dc(Macroblock *mb, const Quantiser *quantiser, int value) {
    int size =
        (abs(value) * quantiser->scale[0] + 2 * quantiser->rounding) >> (quantiser->shift + 1);
    mb->overflows |= size > MAX_LEVEL;
    return (int16_t)(value < 0 ? -size : size);
}

/* Finishes a block whose DC was coded apart. */
static void add_with_dc(Macroblock *mb, int block, int16_t coefficients[16], int dc,
                        uint8_t *result) {
    mb->overflows |= abs(dc) >= MAX_SCALED_RESIDUAL;
    coefficients[0] = (int16_t)dc;
    if (dc || mb->own->counts[block]) mb->overflows |= !add_residual(coefficients, result);
}

static void hadamard_4x4(int values[16]) {
    for (int step = 1; step <= 4; step += 3)
        for (int line = 0; line < 4; line++) {
            int *v = values + line * (5 - step);
            int front = v[0] + v[step], back = v[2 * step] + v[3 * step];
            int front_slope = v[0] - v[step], back_slope = v[2 * step] - v[3 * step];
            v[0] = front + back, v[step] = front - back;
            v[2 * step] = front_slope - back_slope, v[3 * step] = front_slope + back_slope;
        }
}

void code_luma_16x16(Macroblock *mb, const Quantiser *quantiser) {
    int16_t coefficients[LUMA_BLOCKS][16];
    int dc[LUMA_BLOCKS];
    uint8_t *source = (uint8_t *)mb->source.luma, *result = (uint8_t *)mb->result.luma;
    for (int block = 0; block < LUMA_BLOCKS; block++) {
        transform(source + block_offset(block), result + block_offset(block), coefficients[block]);
        dc[block] = coefficients[block][0], coefficients[block][0] = 0;
        mb->own->counts[block] =
            (uint8_t)quantise(quantiser, coefficients[block], mb->levels[block]);
    }
    hadamard_4x4(dc);
    for (int place = 0; place < 16; place++)
        dc[zigzag[place]] = mb->luma_dc[place] = quantise_dc(mb, quantiser, dc[zigzag[place]] / 2);
    hadamard_4x4(dc);
    for (int block = 0; block < LUMA_BLOCKS; block++) {
        int scaled = (dc[block] * quantiser->step[0] + 2) >> 2;
        add_with_dc(mb, block, coefficients[block], scaled, result + block_offset(block));
    }
}

static void hadamard_2x2(int v[4]) {
    int top = v[0] + v[1], top_slope = v[0] - v[1], bottom = v[2] + v[3],
        bottom_slope = v[2] - v[3];
    v[0] = top + bottom, v[1] = top_slope + bottom_slope;
    v[2] = top - bottom, v[3] = top_slope - bottom_slope;
}

static void code_chroma_plane(Macroblock *mb, const Quantiser *quantiser, int copied, int plane,
                              const uint8_t *source, uint8_t *result) {
    int16_t coefficients[QUARTERS][16];
    int dc[QUARTERS], blocks[QUARTERS];
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        int place = quarter / 2 * 4 + 2 * plane + quarter % 2, block = LUMA_BLOCKS + place;
        transform(source + block_offset(place), result + block_offset(place),
                  coefficients[quarter]);
        /* A copied quarter keeps its DC, or the others' rounding would add up in it. */
        dc[quarter] = coefficients[quarter][0], coefficients[quarter][0] = 0;
        if (copied >> quarter & 1) memset(coefficients[quarter], 0, sizeof coefficients[quarter]);
        mb->own->counts[block] =
            (uint8_t)quantise(quantiser, coefficients[quarter], mb->levels[block]);
        blocks[quarter] = block;
    }
    hadamard_2x2(dc);
    for (int i = 0; i < QUARTERS; i++) {
        dc[i] = mb->chroma_dc[plane][i] = quantise_dc(mb, quantiser, dc[i]);
        mb->has_chroma_dc |= dc[i] != 0;
    }
    hadamard_2x2(dc);
    for (int i = 0; i < QUARTERS; i++)
        add_with_dc(mb, blocks[i], coefficients[i], dc[i] * quantiser->step[0] >> 1,
                    result + block_offset(blocks[i] - LUMA_BLOCKS));
}

void code_chroma(Macroblock *mb, const Quantiser *quantiser, int copied) {
    if (rows_equal(rows_of(mb->source.chroma), rows_of(mb->result.chroma), CHROMA_ROWS)) return;
    uint8_t source[CHROMA_ROWS][MB], result[CHROMA_ROWS][MB];
    for (int y = 0; y < CHROMA_ROWS; y++)
        for (int x = 0; x < 8; x++) {
            source[y][x] = mb->source.chroma[y][2 * x],
            source[y][8 + x] = mb->source.chroma[y][2 * x + 1];
            result[y][x] = mb->result.chroma[y][2 * x],
            result[y][8 + x] = mb->result.chroma[y][2 * x + 1];
        }
    for (int plane = 0; plane < 2; plane++)
        code_chroma_plane(mb, quantiser, copied, plane, (uint8_t *)source, (uint8_t *)result);
    for (int y = 0; y < CHROMA_ROWS; y++)
        for (int x = 0; x < 8; x++)
            mb->result.chroma[y][2 * x] = result[y][x],
                                     mb->result.chroma[y][2 * x + 1] = result[y][8 + x];
}
