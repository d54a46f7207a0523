/* Runs the best kernels against the plain ones on random sizes, strides and rectangles. Each
 * picture is allocated to the byte, so a sanitizer sees any step outside it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"

#define CHECK(condition) \
    if (!(condition)) printf("line %d, round %d: %s\n", __LINE__, round, #condition), exit(1)

static int below(int limit) { return rand() % limit; }

static size_t length(Image image, int element) {
    return (size_t)(image.stride * (image.height - 1) + image.width * element);
}

static Image noise(int width, int height, int element) {
    Image image = {NULL, width * element + below(9), width, height};
    image.data = malloc(length(image, element));
    int extremes = below(2); /* these find overflows */
    for (size_t at = 0; at < length(image, element); at++)
        image.data[at] = (uint8_t)(extremes ? 255 * below(2) : rand());
    return image;
}

static Image twin(Image image, int element) {
    size_t bytes = length(image, element);
    image.data = memcpy(malloc(bytes), image.data, bytes);
    return image;
}

static Box box_in(Image image) {
    int x = below(image.width), y = below(image.height);
    return (Box){x, y, 1 + below(image.width - x), 1 + below(image.height - y)};
}

static Box box_outside(Image image) {
    Box boxes[] = {{-1, 0, 1, 1},      {0, -1, 1, 1},           {0, 0, image.width + 1, 1},
                   {0, 0, 0, 1},       {0, 1, 1, image.height}, {INT_MAX, 0, INT_MAX, 1},
                   {0, 0, 1, INT_MIN}, {1, 0, INT_MAX, 1}};
    return boxes[below(8)];
}

int main(void) {
    const Kernels *best = best_kernels();
    for (int round = 0; round < 1500; round++) {
        int width = 1 + below(130), height = 1 + below(40);
        Image source = noise(width, height, 4);

        Image fast = noise((width + 1) & ~1, ((height + 1) & ~1) / 2 * 3, 1), plain = twin(fast, 1);
        Box area = box_in(source);
        CHECK(!image_to_nv12(best, fast, source, area));
        CHECK(!image_to_nv12(&plain_kernels, plain, source, area));
        CHECK(!memcmp(fast.data, plain.data, length(fast, 1)));
        CHECK(image_to_nv12(best, fast, source, box_outside(source)));

        Image rgb = noise(3 * width, height, 1), plain_rgb = twin(rgb, 1);
        CHECK(!image_to_rgb(best, rgb, source) && !image_to_rgb(&plain_kernels, plain_rgb, source));
        CHECK(!memcmp(rgb.data, plain_rgb.data, length(rgb, 1)));
        CHECK(image_to_rgb(best, fast, source));

        Image old = twin(source, 4);
        for (int edits = below(6); edits; edits--) old.data[below((int)length(old, 4))] ^= 0x10;
        Image plain_old = twin(old, 4);
        Box changes[3], plain_changes[3];
        int count, plain_count;
        CHECK(!image_update(best, old, source, changes, &count));
        CHECK(!image_update(&plain_kernels, plain_old, source, plain_changes, &plain_count));
        CHECK(count == plain_count && !memcmp(changes, plain_changes, (size_t)count * sizeof(Box)));
        CHECK(!memcmp(old.data, plain_old.data, length(old, 4)));
        CHECK(!image_update(best, old, source, changes, &count) && count == 0);

        CHECK(!image_blend(old, source));

        Image scaled = noise(1 + below(130), 1 + below(40), 4);
        CHECK(!image_scale(scaled, source, box_in(scaled)));
        CHECK(image_scale(scaled, source, box_outside(scaled)));

        size_t skip = (size_t)below((int)length(source, 4)), bytes = length(source, 4) - skip;
        uint8_t *copied = malloc(bytes);
        best->copy(copied, source.data + skip, bytes);
        CHECK(!memcmp(copied, source.data + skip, bytes));

        free(source.data), free(fast.data), free(plain.data), free(old.data);
        free(plain_old.data), free(scaled.data), free(copied), free(rgb.data), free(plain_rgb.data);
    }
    puts(best->name);
    return 0;
}
