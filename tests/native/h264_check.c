/* Encodes seeded random edits, shifts and noise, and prints a hash of all that came out. Every set
 * of kernels must print the same. Each picture is allocated to the byte, for the sanitizers. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../native/h264/h264.h"

static uint32_t seed = 1, hash = 2166136261u;

static int below(int limit) {
    seed = seed * 1664525u + 1013904223u;
    return (int)((seed >> 8) % (uint32_t)limit);
}

static void absorb(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ data[i]) * 16777619u;
}

static Box edit(Image nv12, uint8_t *before, size_t size) {
    int height = nv12.height / 3 * 2, x = below(nv12.width / 2) * 2, y = below(height / 2) * 2;
    Box box = {x, y, 2, 2};
    box.width += below((nv12.width - x) / 2) * 2;
    box.height += below((height - y) / 2) * 2;
    int kind = below(6), level = below(256), right = below(2) * (below(81) - 40);
    int down = below(1201) - 600;
    down /= 1 + below(40);
    memcpy(before, nv12.data, size);
    for (int i = 0; i < box.height * 3 / 2; i++) {
        int row = i < box.height ? y + i : height + (y + 2 * (i - box.height)) / 2;
        for (int column = x; column < x + box.width; column++) {
            ptrdiff_t at = row * nv12.stride + column, from = at + down * nv12.stride + right;
            int value = kind == 0 ? below(256) : kind == 1 ? 255 * below(2) : level;
            if (kind == 2) value = (row + column) / 3;
            if (kind > 3 && from >= 0 && (size_t)from < size) value = before[from];
            nv12.data[at] = (uint8_t)value;
        }
    }
    return box;
}

static void run(int width, int height, int qp, int frames) {
    H264Settings settings = {width, height, qp, qp, width * height / 2 + 64, 511, 4, 26, 0, 0};
    settings.chroma_qp_index_offset = below(25) - 12;
    settings.transform_8x8_mode = below(2);
    H264Encoder *encoder = h264_check(&settings) ? NULL : h264_open(&settings);
    if (!encoder) exit(1);
    size_t size = (size_t)(width * height) * 3 / 2;
    Image nv12 = {calloc(size, 1), width, width, height * 3 / 2}, shown = nv12;
    shown.data = malloc(size);
    for (int frame = 0; frame < frames; frame++) {
        Box damage[] = {
            edit(nv12, shown.data, size), {-9, INT_MAX, INT_MAX, INT_MAX}, {5, 5, -99, INT_MIN}};
        H264Input input = {nv12, damage, 3, frame * 0.15};
        H264Output output = h264_encode(encoder, input, !below(20));
        absorb(output.data, output.size);
        h264_reconstruction(encoder, shown);
        absorb(shown.data, size);
        if (!below(5)) hash += (uint32_t)h264_encode(encoder, (H264Input){0}, !below(3)).size;
    }
    h264_close(encoder);
    free(nv12.data), free(shown.data);
}

int main(int count, char **arguments) {
    for (int qp = 0; qp <= H264_MAX_QP; qp++) {
        int width = 2 + 2 * below(qp % 2 ? 12 : 130), height = 2 + 2 * below(qp % 3 ? 100 : 12);
        run(width, height, qp, 30);
    }
    run(2, 2, 20, 10);
    printf("%08x\n", hash);
    if (count > 1 && !strcmp(arguments[1], "8K")) run(7680, 4320, 18, 3);
}
