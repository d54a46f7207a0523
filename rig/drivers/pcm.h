/* The simplest valid H.264: each picture is a keyframe of raw samples, behind its own header. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *at;
    int byte, count, zeros;
} Bits;

static void put(Bits *bits, unsigned value, int count) {
    while (count--) {
        bits->byte = bits->byte << 1 | (value >> count & 1);
        if (++bits->count < 8) continue;
        if (bits->zeros >= 2 && bits->byte <= 3) *bits->at++ = 3, bits->zeros = 0;
        bits->zeros = bits->byte ? 0 : bits->zeros + 1;
        *bits->at++ = (uint8_t)bits->byte;
        bits->byte = bits->count = 0;
    }
}

static void golomb(Bits *bits, unsigned value) {
    put(bits, value + 1, 2 * (31 - __builtin_clz(value + 1)) + 1);
}

static void align(Bits *bits) { put(bits, 0, -bits->count & 7); }
static void end_unit(Bits *bits) { put(bits, 1, 1), align(bits); }

static Bits begin_unit(uint8_t *at, int type) {
    *at++ = 0, *at++ = 0, *at++ = 0, *at++ = 1, *at++ = (uint8_t)(0x60 | type);
    return (Bits){.at = at};
}

static size_t pcm_header(uint8_t *out, int width, int height) {
    Bits sps = begin_unit(out, 7);
    put(&sps, 66, 8), put(&sps, 0xc0, 8), put(&sps, 51, 8);
    golomb(&sps, 0), golomb(&sps, 0), golomb(&sps, 2), golomb(&sps, 1), put(&sps, 0, 1);
    golomb(&sps, (width - 1) / 16), golomb(&sps, (height - 1) / 16), put(&sps, 7, 3);
    golomb(&sps, 0), golomb(&sps, (-width & 15) / 2), golomb(&sps, 0),
        golomb(&sps, (-height & 15) / 2);
    put(&sps, 0, 1), end_unit(&sps);
    Bits pps = begin_unit(sps.at, 8);
    put(&pps, 0xce38, 16), end_unit(&pps);
    return (size_t)(pps.at - out);
}

static size_t pcm_bytes(int width, int height) { return 3 * (size_t)(width + 16) * (height + 16); }

static size_t pcm_picture(uint8_t *out, const uint8_t *luma, const uint8_t *chroma, int pitch,
                          int width, int height, int number) {
    Bits slice = begin_unit(out + pcm_header(out, width, height), 5);
    golomb(&slice, 0), golomb(&slice, 7), golomb(&slice, 0), put(&slice, 0, 4);
    golomb(&slice, number % 2), put(&slice, 0, 2), golomb(&slice, 0);
    for (int top = 0; top < height; top += 16)
        for (int left = 0; left < width; left += 16) {
            golomb(&slice, 25), align(&slice);
            for (int y = top; y < top + 16; y++)
                for (int x = left; x < left + 16; x++)
                    put(&slice, y < height && x < width ? luma[y * pitch + x] : 128, 8);
            for (int plane = 0; plane < 2; plane++)
                for (int y = top; y < top + 16; y += 2)
                    for (int x = left; x < left + 16; x += 2)
                        put(&slice,
                            y < height && x < width ? chroma[y / 2 * pitch + x + plane] : 128, 8);
        }
    end_unit(&slice);
    return (size_t)(slice.at - out);
}
