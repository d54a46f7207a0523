/* The kernels. Each set gives the same results as the plain one, which H264_PLAIN selects.
 *
 * A block is 4 by 4 pixels in rows of 16 bytes. Its 16 coefficients are row by row, and its 16
 * levels are in the order of the scan. */
#ifndef RECORDER_H264_BLOCKS_H
#define RECORDER_H264_BLOCKS_H

#include "picture.h"

typedef struct {
    int16_t scale[16], step[16];
    int shift, rounding;
} Quantiser;

/* Decoders do the inverse transform in 16 bits. With its results below this, no step overflows. */
enum { MAX_SCALED_RESIDUAL = 22000 };

static const uint8_t zigzag[16] = {0, 1, 4, 8, 5, 2, 3, 6, 9, 12, 13, 10, 7, 11, 14, 15};

/* bool rows_equal(Rows a, Rows b, int count);
 *
 * void block_differences(Rows a, Rows b, int count, uint16_t sums[]);
 *     The sum of absolute differences of each block in `count` rows, row by row.
 *
 * void transform(const uint8_t *source, const uint8_t *prediction, int16_t coefficients[16]);
 *
 * int quantise(const Quantiser *, int16_t coefficients[16], int16_t levels[16]);
 *     Returns how many levels are not zero. The coefficients become what a decoder has.
 *
 * bool add_residual(const int16_t coefficients[16], uint8_t *prediction);
 *     Returns false if a decoder might overflow. */

#if defined(__aarch64__) && !defined(H264_PLAIN)
#include "blocks_neon.h"
#elif defined(__x86_64__) && !defined(H264_PLAIN)
#include "blocks_sse2.h"
#else
#include "blocks_plain.h"
#endif

#endif
