#include "picture.h"

#include <stdlib.h>

Picture picture_new(int width, int height) {
    /* With a stride that is a power of two, a macroblock's rows would share one set of the cache.
     */
    ptrdiff_t stride = width % 256 ? width : width + 64;
    uint8_t *luma = calloc((size_t)stride, (size_t)height * 3 / 2);
    return (Picture){luma, luma ? luma + stride * height : NULL, stride, width, height};
}

Picture picture_of(Image nv12) {
    int height = nv12.height / 3 * 2;
    return (Picture){nv12.data, nv12.data + nv12.stride * height, nv12.stride, nv12.width, height};
}

Rows luma_beyond_edge(const Picture *picture, int x, int y, Pixels *spare) {
    for (int row = 0; row < MB; row++) {
        const uint8_t *from =
            picture->luma + clamp(y + row, 0, picture->height - 1) * picture->stride;
        if (x >= 0 && x + MB <= picture->width)
            memcpy(spare->luma[row], from + x, MB);
        else
            for (int i = 0; i < MB; i++)
                spare->luma[row][i] = from[clamp(x + i, 0, picture->width - 1)];
    }
    return rows_of(spare->luma);
}

Rows chroma_beyond_edge(const Picture *picture, int x, int y, Pixels *spare) {
    for (int row = 0; row < CHROMA_ROWS; row++) {
        int from_row = clamp(y / 2 + row, 0, picture->height / 2 - 1);
        const uint8_t *from = picture->chroma + from_row * picture->stride;
        for (int i = 0; i < MB; i += 2)
            memcpy(&spare->chroma[row][i], from + clamp(x + i, 0, picture->width - 2), 2);
    }
    return rows_of(spare->chroma);
}

void copy_macroblocks(Picture *to, const Picture *from, int x, int y, int count) {
    Pixels spare;
    for (; count && (count < 4 || !is_inside(from, x + MB * (count - 1), y)); count--) {
        int last = x + MB * (count - 1);
        store_rows(to, last, y, luma_at(from, last, y, &spare), chroma_at(from, last, y, &spare));
    }
    if (count) copy_shifted(to, (Box){x, y, MB * count, MB}, from, 0, 0);
}

/* The rows of a macroblock are counted through its luma and then its chroma. */
static uint8_t *row_at(const Picture *picture, int x, int y, int row) {
    if (row < MB) return picture->luma + (y + row) * picture->stride + x;
    return picture->chroma + (y / 2 + row - MB) * picture->stride + x;
}

void copy_shifted(Picture *to, Box run, const Picture *from, int right, int down) {
    for (int row = 0; row < MB + CHROMA_ROWS; row++)
        memcpy(row_at(to, run.x, run.y, row), row_at(from, run.x + right, run.y + down, row),
               (size_t)run.width);
}

void find_copies(const Picture *picture, Box run, const Picture *earlier, int right, int down,
                 bool is_copy[]) {
    typedef uint64_t Row __attribute__((vector_size(MB), aligned(1), may_alias));
    int count = run.width / MB;
    Row differences[count];
    memset(differences, 0, sizeof differences);
    for (int row = 0; row < MB + CHROMA_ROWS; row += 2) {
        const uint8_t *a = row_at(picture, run.x, run.y, row),
                      *b = row_at(earlier, run.x + right, run.y + down, row);
        const Row *upper[] = {(const Row *)a, (const Row *)b};
        const Row *lower[] = {(const Row *)(a + picture->stride),
                              (const Row *)(b + earlier->stride)};
        for (int i = 0; i < count; i++)
            differences[i] |= (upper[0][i] ^ upper[1][i]) | (lower[0][i] ^ lower[1][i]);
    }
    for (int i = 0; i < count; i++) is_copy[i] = !(differences[i][0] | differences[i][1]);
}
