/* Row kernels. Every set gives the same bytes as the plain C one, and none touches
 * memory past the count it is given. A pixel is four bytes: blue, green, red, ignored. */
#ifndef RECORDER_KERNELS_H
#define RECORDER_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* BT.709, limited range. Luma weights are in 1/256. */
enum { Y_RED = 47, Y_GREEN = 157, Y_BLUE = 16, Y_BIAS = 16 * 256 + 128 };
/* Chroma weights are in 1/32768 and apply to blue - green and red - green, so grey is exact. */
enum { U_BLUE = 14392, U_RED = -3298, V_BLUE = -1320, V_RED = 14392, UV_BIAS = 128 * 128 + 64 };

typedef struct {
    const char *name;
    /* Two rows of `count` pixels, an even number, to two luma rows and one chroma row. */
    void (*convert)(const uint8_t *top, const uint8_t *bottom, uint8_t *luma_top,
                    uint8_t *luma_bottom, uint8_t *chroma, size_t count);
    /* How many pixels are equal at the start, and at the end, of two rows. */
    size_t (*equal_head)(const uint8_t *a, const uint8_t *b, size_t count);
    size_t (*equal_tail)(const uint8_t *a, const uint8_t *b, size_t count);
    /* `count` pixels to three bytes each: red, green, blue. */
    void (*to_rgb)(uint8_t *to, const uint8_t *from, size_t count);
    /* Reads in wide steps, which matters when `from` is uncached memory. */
    void (*copy)(uint8_t *to, const uint8_t *from, size_t bytes);
} Kernels;

extern const Kernels plain_kernels;
#if defined(__aarch64__)
extern const Kernels neon_kernels;
#elif defined(__x86_64__)
extern const Kernels avx2_kernels;
#endif

/* The fastest set that this CPU runs. */
const Kernels *best_kernels(void);

#endif
