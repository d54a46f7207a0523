/* Writes a macroblock: clause 7.3.5 of the standard. */
#include "cavlc.h"
#include "macroblock.h"

enum { MAX_MACROBLOCK_BITS = 3200 }; /* at every level */
enum { P_L0_16X16 = 0, P_8X8 = 3, INTRA_TYPES_IN_P = 5, I_NXN = 0, I_16X16 = 1, I_PCM = 25 };
enum { CHROMA_DC_ONLY = 1, CHROMA_AC = 2 };

/* Table 9-4, by coded_block_pattern. */
static const uint8_t intra_pattern_code[48] = {
    3,  29, 30, 17, 31, 18, 37, 8, 32, 38, 19, 9,  20, 10, 11, 2,  16, 33, 34, 21, 35, 22, 39, 4,
    36, 40, 23, 5,  24, 6,  7,  1, 41, 42, 43, 25, 44, 26, 46, 12, 45, 47, 27, 13, 28, 14, 15, 0};
static const uint8_t inter_pattern_code[48] = {
    0,  2,  3,  7,  4,  8,  17, 13, 5, 18, 9,  14, 10, 15, 16, 11, 1,  32, 33, 36, 34, 37, 44, 40,
    35, 45, 38, 41, 39, 42, 43, 19, 6, 24, 25, 20, 26, 21, 46, 28, 27, 47, 22, 29, 23, 30, 31, 12};

static int luma_pattern(const Macroblock *mb) {
    int pattern = 0;
    for (int i = 0; i < LUMA_BLOCKS; i++)
        pattern |= (mb->own->counts[coding_order[i]] != 0) << i / 4;
    return pattern;
}

static int chroma_pattern(const Macroblock *mb) {
    for (int block = LUMA_BLOCKS; block < BLOCKS; block++)
        if (mb->own->counts[block]) return CHROMA_AC;
    return mb->has_chroma_dc ? CHROMA_DC_ONLY : 0;
}

static int context_of(const Macroblock *mb, int block) {
    int side = block < LUMA_BLOCKS ? 4 : 2, x = block % side, y = block / 4 % side;
    const Neighbour *left = x ? mb->own : mb->left, *top = y ? mb->own : mb->top;
    int beside = left ? left->counts[x ? block - 1 : block + side - 1] : 0;
    int above = top ? top->counts[y ? block - 4 : block + 4 * (side - 1)] : 0;
    return left && top ? (beside + above + 1) / 2 : beside + above;
}

/* With a `first` of 1, the DC is left out. */
static void put_block(Bits *bits, const Macroblock *mb, int block, int first) {
    if (mb->own->counts[block])
        put_levels(bits, mb->levels[block] + first, 16 - first, context_of(mb, block));
    else
        put_no_levels(bits, context_of(mb, block));
}

static void put_residual(Bits *bits, const Macroblock *mb, int luma, int chroma) {
    bool has_luma_dc = mb->type == INTRA_16X16;
    if (!luma && !chroma && !has_luma_dc) return;
    put_signed(bits, 0); /* mb_qp_delta */
    if (has_luma_dc) put_levels(bits, mb->luma_dc, 16, context_of(mb, 0));
    for (int i = 0; i < LUMA_BLOCKS; i++)
        if (luma >> i / 4 & 1) put_block(bits, mb, coding_order[i], has_luma_dc);
    for (int plane = 0; plane < 2 && chroma; plane++)
        put_levels(bits, mb->chroma_dc[plane], 4, CHROMA_DC_CONTEXT);
    for (int i = 0; i < CHROMA_BLOCKS && chroma == CHROMA_AC; i++)
        put_block(bits, mb, LUMA_BLOCKS + coding_order[i], 1);
}

static void put_inter(Bits *bits, const Slice *slice, const Macroblock *mb, int luma, int chroma) {
    bool is_split = mb->type == INTER_8X8;
    int parts = is_split ? QUARTERS : 1;
    const Motion *motion = mb->own->motion;
    put_unsigned(bits, is_split ? P_8X8 : P_L0_16X16);
    for (int i = 0; i < QUARTERS && is_split; i++) put_unsigned(bits, 0); /* no smaller parts */
    for (int i = 0; i < parts && slice->reference_count > 1; i++)
        put_bits(bits, 1, !motion[i].reference);
    for (int i = 0; i < parts; i++) {
        Motion expected = predicted_motion(mb, is_split ? i : WHOLE, motion[i].reference);
        put_signed(bits, 4 * (motion[i].x - expected.x));
        put_signed(bits, 4 * (motion[i].y - expected.y));
    }
    put_unsigned(bits, inter_pattern_code[chroma << 4 | luma]);
    if (luma && slice->has_transform_flag) put_bits(bits, 1, 0);
    put_residual(bits, mb, luma, chroma);
}

static void put_intra_type(Bits *bits, const Slice *slice, int type) {
    put_unsigned(bits, slice->is_keyframe ? type : INTRA_TYPES_IN_P + type);
}

static void put_intra(Bits *bits, const Slice *slice, const Macroblock *mb, int luma, int chroma) {
    if (mb->type == INTRA_16X16) {
        luma = luma ? 15 : 0;
        put_intra_type(bits, slice, I_16X16 + mb->luma_mode + 4 * chroma + (luma ? 12 : 0));
    } else {
        put_intra_type(bits, slice, I_NXN);
        if (slice->has_transform_flag) put_bits(bits, 1, 0);
        for (int i = 0; i < LUMA_BLOCKS; i++) {
            int mode = mb->own->modes[coding_order[i]],
                expected = predicted_mode(mb, coding_order[i]);
            if (mode == expected)
                put_bits(bits, 1, 1);
            else
                put_bits(bits, 4, mode - (mode > expected));
        }
    }
    put_unsigned(bits, DC - mb->chroma_mode); /* Chroma numbers the modes the other way round. */
    if (mb->type == INTRA_4X4) put_unsigned(bits, intra_pattern_code[chroma << 4 | luma]);
    put_residual(bits, mb, luma, chroma);
}

static void put_pcm(Bits *bits, const Slice *slice, Macroblock *mb) {
    mb->type = PCM, mb->result = mb->source;
    memset(mb->own->counts, 16, sizeof mb->own->counts);
    memset(mb->own->modes, DC, sizeof mb->own->modes);
    for (int i = 0; i < QUARTERS; i++) mb->own->motion[i] = (Motion){0, 0, NO_REFERENCE};
    put_intra_type(bits, slice, I_PCM);
    pad_to_byte(bits);
    for (int i = 0; i < MB * MB; i++) put_bits(bits, 8, mb->source.luma[i / MB][i % MB]);
    for (int plane = 0; plane < 2; plane++)
        for (int i = 0; i < 64; i++) put_bits(bits, 8, mb->source.chroma[i / 8][i % 8 * 2 + plane]);
}

void put_macroblock(Bits *bits, Slice *slice, Macroblock *mb) {
    static const uint8_t no_levels[BLOCKS];
    bool is_bare = !mb->has_chroma_dc && !memcmp(mb->own->counts, no_levels, BLOCKS);
    if (is_bare && mb->type == INTER_16X16 && same_motion(mb->own->motion[0], skip_motion(mb))) {
        slice->skipped++;
        return;
    }
    if (!slice->is_keyframe) put_unsigned(bits, slice->skipped);
    slice->skipped = 0;
    Bits before = *bits;
    if (!mb->overflows) {
        bool is_inter = mb->type == INTER_16X16 || mb->type == INTER_8X8;
        (is_inter ? put_inter : put_intra)(bits, slice, mb, luma_pattern(mb), chroma_pattern(mb));
    }
    if (mb->overflows || bits_since(bits, &before) > MAX_MACROBLOCK_BITS) {
        *bits = before;
        put_pcm(bits, slice, mb);
    }
}
