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
    if (!count) return;
    size_t width = (size_t)(MB * count);
    for (int row = y; row < y + MB; row++)
        memcpy(to->luma + row * to->stride + x, from->luma + row * from->stride + x, width);
    for (int row = y / 2; row < y / 2 + CHROMA_ROWS; row++)
        memcpy(to->chroma + row * to->stride + x, from->chroma + row * from->stride + x, width);
}
