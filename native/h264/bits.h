/* Writes bits, the most significant first. A copy of the struct is a place to go back to. */
#ifndef RECORDER_H264_BITS_H
#define RECORDER_H264_BITS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *next;
    uint64_t pending;
    int pending_count; /* below 32 */
} Bits;

/* `count` is at most 32, and `value` has no bits beyond it. */
static inline void put_bits(Bits *bits, int count, int value) {
    bits->pending = bits->pending << count | (uint32_t)value;
    bits->pending_count += count;
    if (bits->pending_count >= 32) {
        bits->pending_count -= 32;
        uint32_t word = (uint32_t)(bits->pending >> bits->pending_count);
        uint8_t *next = bits->next;
        for (int i = 0; i < 4; i++) next[i] = (uint8_t)(word >> (24 - 8 * i));
        bits->next = next + 4;
    }
}

/* The standard's ue(v) and se(v): Exp-Golomb codes. */
static inline void put_unsigned(Bits *bits, int value) {
    int length = 32 - __builtin_clz((unsigned)value + 1);
    put_bits(bits, length - 1, 0);
    put_bits(bits, length, value + 1);
}

static inline void put_signed(Bits *bits, int value) {
    put_unsigned(bits, value > 0 ? 2 * value - 1 : -2 * value);
}

static inline void pad_to_byte(Bits *bits) { put_bits(bits, -bits->pending_count & 7, 0); }

static inline ptrdiff_t bits_since(const Bits *bits, const Bits *earlier) {
    return 8 * (bits->next - earlier->next) + bits->pending_count - earlier->pending_count;
}

/* Ends a NAL unit's payload, and returns where it ends. */
static inline uint8_t *finish_bits(Bits *bits) {
    put_bits(bits, 1, 1);
    pad_to_byte(bits);
    for (; bits->pending_count; bits->pending_count -= 8)
        *bits->next++ = (uint8_t)(bits->pending >> (bits->pending_count - 8));
    return bits->next;
}

#endif
