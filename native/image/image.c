#include "image.h"

#include <stdlib.h>
#include <string.h>

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }
static int even_up(int value) { return (value + 1) & ~1; }
static uint8_t *row(Image image, int y) { return image.data + image.stride * y; }

static int inside(Box area, Image image) {
    return area.x >= 0 && area.y >= 0 && area.width > 0 && area.height > 0 &&
           area.width <= image.width - area.x && area.height <= image.height - area.y;
}

const char *image_to_nv12(const Kernels *kernels, Image nv12, Image from, Box area) {
    int luma_rows = even_up(from.height);
    if (nv12.width != even_up(from.width) || nv12.height != luma_rows / 2 * 3)
        return "the NV12 picture does not match the source's size";
    if (!inside(area, from)) return "the area is not inside the picture";

    int left = area.x & ~1, right = even_up(area.x + area.width);
    int paired = min(right, from.width & ~1);
    for (int y = area.y & ~1; y < area.y + area.height; y += 2) {
        const uint8_t *top = row(from, y), *bottom = row(from, min(y + 1, from.height - 1));
        uint8_t *upper = row(nv12, y), *lower = row(nv12, y + 1);
        uint8_t *chroma = row(nv12, luma_rows + y / 2);
        kernels->convert(top + 4 * left, bottom + 4 * left, upper + left, lower + left,
                         chroma + left, (size_t)(paired - left));
        if (paired < right) {
            uint8_t edge[16];
            for (int at = 0; at < 16; at += 4)
                memcpy(edge + at, (at < 8 ? top : bottom) + 4 * paired, 4);
            kernels->convert(edge, edge + 8, upper + paired, lower + paired, chroma + paired, 2);
        }
    }
    return NULL;
}

const char *image_to_rgb(const Kernels *kernels, Image rgb, Image from) {
    if (rgb.width != 3 * from.width || rgb.height != from.height)
        return "the pictures differ in size";
    for (int y = 0; y < from.height; y++)
        kernels->to_rgb(row(rgb, y), row(from, y), (size_t)from.width);
    return NULL;
}

/* With a constant `depth`, compilers turn this into vector code. */
static inline void unpack(uint8_t *restrict to, const uint8_t *restrict from, int count,
                          int depth) {
    for (int x = 0, step = depth > 1; x < count; x++, to += 4, from += depth)
        to[0] = from[2 * step], to[1] = from[step], to[2] = from[0], to[3] = 255;
}

const char *image_from_rgb(Image to, Image packed) {
    if (to.height != packed.height) return "the pictures differ in size";
    for (int y = 0; y < to.height; y++) {
        if (packed.width == to.width)
            unpack(row(to, y), row(packed, y), to.width, 1);
        else if (packed.width == 3 * to.width)
            unpack(row(to, y), row(packed, y), to.width, 3);
        else if (packed.width == 4 * to.width)
            unpack(row(to, y), row(packed, y), to.width, 4);
        else
            return "the pictures differ in size";
    }
    return NULL;
}

static Box cover(Box a, Box b) {
    int x = min(a.x, b.x), y = min(a.y, b.y);
    return (Box){x, y, max(a.x + a.width, b.x + b.width) - x,
                 max(a.y + a.height, b.y + b.height) - y};
}

static int64_t pixels(Box box) { return (int64_t)box.width * box.height; }

static Box update_band(const Kernels *kernels, Image to, Image from, int top) {
    size_t width = (size_t)from.width, left = width, right = 0;
    int first = 0, end = min(top + BAND_ROWS, from.height), last = -1;
    for (int y = top; y < end; y++) {
        uint8_t *old = row(to, y);
        const uint8_t *new = row(from, y);
        size_t head = kernels->equal_head(old, new, width);
        if (head == width) continue;
        if (last < 0) first = y;
        last = y;
        if (head < left) left = head;
        if (right <= head) right = head + 1;
        /* Only what lies past the band's box so far can widen it, and reading forward is quicker.
         */
        size_t rest = width - right;
        if (kernels->equal_head(old + 4 * right, new + 4 * right, rest) < rest)
            right = width - kernels->equal_tail(old + 4 * right, new + 4 * right, rest);
        memmove(old + 4 * head, new + 4 * head, 4 * (right - head));
    }
    if (last < 0) return (Box){0, 0, 0, 0};
    return (Box){(int)left, first, (int)(right - left), last - first + 1};
}

const char *image_update(const Kernels *kernels, Image to, Image from, Box *changes, int *count) {
    if (to.width != from.width || to.height != from.height) return "the pictures differ in size";
    *count = 0;
    int64_t changed = 0; /* in the last box */
    for (int top = 0; top < from.height; top += BAND_ROWS) {
        Box band = update_band(kernels, to, from, top);
        if (!band.width) continue;
        /* Each box costs a call, so neighbours join while two thirds of the result changed. */
        if (*count &&
            2 * pixels(cover(changes[*count - 1], band)) <= 3 * (changed + pixels(band))) {
            changes[*count - 1] = cover(changes[*count - 1], band);
            changed += pixels(band);
        } else {
            changes[(*count)++] = band;
            changed = pixels(band);
        }
    }
    return NULL;
}

const char *image_blend(Image to, Image over) {
    if (to.width != over.width || to.height != over.height) return "the pictures differ in size";
    for (int y = 0; y < to.height; y++) {
        uint8_t *under = row(to, y);
        const uint8_t *above = row(over, y);
        for (int at = 0; at < 4 * to.width; at++)
            under[at] =
                (uint8_t)min(255, above[at] + (under[at] * (255 - above[at | 3]) + 127) / 255);
    }
    return NULL;
}

enum { BLOCK_SIDE = 8, NEAR = 16 };

/* The pixels of a block that differ by more than lossy coding explains. It may be empty. */
static Box clear_difference(Image a, Image b, Box block, Noise noise) {
    int sum = 0, worst = 0;
    for (int y = block.y; y < block.y + block.height; y++) {
        const uint8_t *old = row(a, y) + block.x, *new = row(b, y) + block.x;
        for (int x = 0; x < block.width; x++)
            sum += new[x] - old[x], worst = max(worst, abs(new[x] - old[x]));
    }
    Box found = {0, 0, 0, 0};
    if (worst <= noise.pixel)
        return abs(sum) > noise.mean * BLOCK_SIDE * BLOCK_SIDE ? block : found;
    for (int y = block.y; y < block.y + block.height; y++)
        for (int x = block.x; x < block.x + block.width; x++)
            if (abs(row(a, y)[x] - row(b, y)[x]) > noise.pixel)
                found = found.width ? cover(found, (Box){x, y, 1, 1}) : (Box){x, y, 1, 1};
    return found;
}

static int are_near(Box a, Box b) {
    Box both = cover(a, b);
    return both.width - a.width - b.width <= NEAR && both.height - a.height - b.height <= NEAR;
}

/* Joins the box with all that are near it. With no room left, it joins the last one. */
static void add_joined(Box *boxes, int *count, Box box) {
    for (int i = *count - 1; i >= 0; i--)
        if (are_near(boxes[i], box) || *count == MAX_DIFFERENCES) {
            box = cover(boxes[i], box);
            boxes[i] = boxes[--*count];
            i = *count;
        }
    boxes[(*count)++] = box;
}

static int is_covered(const Box *boxes, int count, Box block) {
    for (int i = 0; i < count; i++)
        if (pixels(cover(boxes[i], block)) == pixels(boxes[i])) return 1;
    return 0;
}

const char *image_differences(Image a, Image b, Noise noise, Box *boxes, int *count) {
    if (a.width != b.width || a.height != b.height) return "the pictures differ in size";
    *count = 0;
    for (int top = 0; top < a.height; top += BLOCK_SIDE) {
        int height = min(BLOCK_SIDE, a.height - top), y = top;
        while (y < top + height && !memcmp(row(a, y), row(b, y), (size_t)a.width)) y++;
        for (int left = 0; y < top + height && left < a.width; left += BLOCK_SIDE) {
            Box block = {left, top, min(BLOCK_SIDE, a.width - left), height};
            if (is_covered(boxes, *count, block)) continue;
            Box found = clear_difference(a, b, block, noise);
            if (found.width) add_joined(boxes, count, found);
        }
    }
    return NULL;
}

enum { WEIGHT_BITS = 14 };
typedef uint32_t Sums __attribute__((vector_size(16)));
typedef uint16_t Means __attribute__((vector_size(8)));
typedef uint8_t Bytes __attribute__((vector_size(4)));

/* Along one axis, output pixel `index` of `to` covers `count` of the `from` source pixels. */
typedef struct {
    int first, count;
} Taps;

static Taps weigh_taps(int index, int to, int from, uint16_t *weights) {
    int64_t start = (int64_t)index * from;
    Taps taps = {(int)(start / to), 0};
    /* Rounding the running total makes the weights sum to exactly one. */
    for (int64_t covered = 0, given = 0; covered < from; taps.count++) {
        covered = (int64_t)(taps.first + taps.count + 1) * to - start;
        if (covered > from) covered = from;
        int64_t total = ((covered << WEIGHT_BITS) + from / 2) / from;
        weights[taps.count] = (uint16_t)(total - given);
        given = total;
    }
    return taps;
}

static void blend_rows(uint16_t *restrict means, uint32_t *restrict sums, Image from, Taps rows,
                       const uint16_t *weights, int left, size_t bytes) {
    memset(sums, 0, bytes * sizeof *sums);
    for (int tap = 0; tap < rows.count; tap++) {
        const uint8_t *restrict source = row(from, rows.first + tap) + 4 * left;
        uint16_t weight = weights[tap];
        for (size_t at = 0; at < bytes; at++) sums[at] += (uint32_t)weight * source[at];
    }
    for (size_t at = 0; at < bytes; at++) means[at] = (uint16_t)(sums[at] >> (WEIGHT_BITS - 8));
}

static void blend_columns(uint8_t *to, const uint16_t *means, const Taps *columns,
                          const uint16_t *weights, int width) {
    for (int x = 0; x < width; x++) {
        const uint16_t *source = means + 4 * (columns[x].first - columns[0].first);
        Sums sum = (Sums){0} + (1u << (WEIGHT_BITS + 7));
        for (int tap = 0; tap < columns[x].count; tap++) {
            Means pixel;
            memcpy(&pixel, source + 4 * tap, sizeof pixel);
            sum += __builtin_convertvector(pixel, Sums) * (uint32_t)*weights++;
        }
        Means mean = __builtin_convertvector(sum >> (WEIGHT_BITS + 8), Means);
        Bytes result = __builtin_convertvector(mean, Bytes);
        memcpy(to + 4 * x, &result, sizeof result);
    }
}

const char *image_scale(Image to, Image from, Box area) {
    if (!inside(area, to) || from.width < 1 || from.height < 1)
        return "the area is not inside the picture";
    /* Neighbouring outputs share at most one source pixel. */
    size_t most_taps = (size_t)from.width + (size_t)area.width;
    Taps *columns = malloc((size_t)area.width * sizeof *columns);
    uint16_t *across = malloc(most_taps * sizeof *across);
    uint16_t *down = malloc((size_t)from.height * sizeof *down);
    uint32_t *sums = malloc(4 * (size_t)from.width * sizeof *sums);
    uint16_t *means = malloc(4 * (size_t)from.width * sizeof *means);
    int ready = columns && across && down && sums && means;
    if (ready) {
        for (int x = 0, used = 0; x < area.width; used += columns[x++].count)
            columns[x] = weigh_taps(area.x + x, to.width, from.width, across + used);
        Taps last = columns[area.width - 1];
        size_t bytes = 4 * (size_t)(last.first + last.count - columns[0].first);
        for (int y = area.y; y < area.y + area.height; y++) {
            Taps rows = weigh_taps(y, to.height, from.height, down);
            blend_rows(means, sums, from, rows, down, columns[0].first, bytes);
            blend_columns(row(to, y) + 4 * area.x, means, columns, across, area.width);
        }
    }
    free(columns), free(across), free(down), free(sums), free(means);
    return ready ? NULL : "there is no memory for scaling";
}
