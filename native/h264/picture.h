/* NV12 pictures of whole macroblocks, and one macroblock's pixels. */
#ifndef RECORDER_H264_PICTURE_H
#define RECORDER_H264_PICTURE_H

#include <stdbool.h>
#include <string.h>

#include "../image/image.h"

enum { MB = 16, CHROMA_ROWS = 8 };

typedef struct {
    uint8_t *luma, *chroma;
    ptrdiff_t stride;
    int width, height;
} Picture;

typedef struct {
    _Alignas(16) uint8_t luma[MB][MB];
    uint8_t chroma[CHROMA_ROWS][MB]; /* U and V in turn */
} Pixels;

/* 16 bytes of each of some rows, in a picture or in a `Pixels`. */
typedef struct {
    const uint8_t *first;
    ptrdiff_t stride;
} Rows;

static inline int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

static inline Rows rows_of(const void *packed) { return (Rows){packed, MB}; }

static inline void copy_rows(void *to, ptrdiff_t stride, Rows from, int count) {
    for (int y = 0; y < count; y++)
        memcpy((uint8_t *)to + y * stride, from.first + y * from.stride, MB);
}

/* It has no luma if there is no memory. */
Picture picture_new(int width, int height);
Picture picture_of(Image nv12);

/* A place is in pixels of luma, and is even for chroma. Outside the picture its edge repeats, as
 * in a decoder; only then are the rows put together in `spare`. */
Rows luma_beyond_edge(const Picture *picture, int x, int y, Pixels *spare);
Rows chroma_beyond_edge(const Picture *picture, int x, int y, Pixels *spare);

static inline bool is_inside(const Picture *picture, int x, int y) {
    return x >= 0 && y >= 0 && x + MB <= picture->width && y + MB <= picture->height;
}

static inline Rows luma_at(const Picture *picture, int x, int y, Pixels *spare) {
    if (!is_inside(picture, x, y)) return luma_beyond_edge(picture, x, y, spare);
    return (Rows){picture->luma + y * picture->stride + x, picture->stride};
}

static inline Rows chroma_at(const Picture *picture, int x, int y, Pixels *spare) {
    if (!is_inside(picture, x, y)) return chroma_beyond_edge(picture, x, y, spare);
    return (Rows){picture->chroma + y / 2 * picture->stride + x, picture->stride};
}

static inline void store_rows(Picture *picture, int x, int y, Rows luma, Rows chroma) {
    copy_rows(picture->luma + y * picture->stride + x, picture->stride, luma, MB);
    copy_rows(picture->chroma + y / 2 * picture->stride + x, picture->stride, chroma, CHROMA_ROWS);
}

static inline void load_pixels(Pixels *to, const Picture *picture, int x, int y) {
    Pixels spare;
    copy_rows(to->luma, MB, luma_at(picture, x, y, &spare), MB);
    copy_rows(to->chroma, MB, chroma_at(picture, x, y, &spare), CHROMA_ROWS);
}

/* Copies `count` macroblocks that lie side by side. */
void copy_macroblocks(Picture *to, const Picture *from, int x, int y, int count);

/* These take a run of macroblocks and an even shift, all inside both pictures. */
void copy_shifted(Picture *to, Box run, const Picture *from, int right, int down);
void find_copies(const Picture *picture, Box run, const Picture *earlier, int right, int down,
                 bool is_copy[]);

#endif
