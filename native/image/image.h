/* Whole-picture operations. Each checks its own bounds, and returns NULL or what is wrong. */
#ifndef RECORDER_IMAGE_H
#define RECORDER_IMAGE_H

#include "kernels.h"

enum { MAX_SIDE = 1 << 16, BAND_ROWS = 16 };

/* `width` counts elements: pixels in a BGRX image, bytes in an NV12 or RGB one. */
typedef struct {
    uint8_t *data;
    ptrdiff_t stride;
    int width, height;
} Image;

typedef struct {
    int x, y, width, height;
} Box;

/* Converts `area`, grown to even edges. `nv12` is `from` padded to even, with its chroma rows
 * below its luma rows. The padding repeats the last column and row. */
const char *image_to_nv12(const Kernels *kernels, Image nv12, Image from, Box area);

/* `rgb` has three bytes for each pixel of `from`. */
const char *image_to_rgb(const Kernels *kernels, Image rgb, Image from);

/* `packed` has 1, 3 or 4 bytes for each pixel of `to`: grey, RGB or RGBA. */
const char *image_from_rgb(Image to, Image packed);

/* Makes `to` equal to `from`, and lists what differed. `changes` has room for one box in each
 * BAND_ROWS rows. */
const char *image_update(const Kernels *kernels, Image to, Image from, Box *changes, int *count);

/* Fills `area` of `to`, which shows all of `from`. Each pixel is the mean of what it covers. */
const char *image_scale(Image to, Image from, Box area);

/* Draws `over`, whose fourth byte is alpha and whose colours are premultiplied, onto `to`. */
const char *image_blend(Image to, Image over);

/* How far lossy coding may move one pixel, and the mean of a block. */
typedef struct {
    int pixel, mean;
} Noise;
enum { MAX_DIFFERENCES = 12 };
/* Lists where two planes of bytes differ by more than the noise, with near places joined. */
const char *image_differences(Image a, Image b, Noise noise, Box *boxes, int *count);

#endif
