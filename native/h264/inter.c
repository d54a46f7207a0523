/* Predicts a macroblock from earlier pictures: clause 8.4 of the standard, for whole pixels. */
#include <limits.h>

#include "macroblock.h"

enum { ALL_BLOCKS = 0xFFFF, BLOCK_BITS = 6, SPLIT_BITS = 40 };

static const Motion still = {0, 0, PREVIOUS}, missing = {0, 0, NO_REFERENCE};

static const Motion *motion_in(const Neighbour *neighbour, int quarter) {
    return neighbour ? &neighbour->motion[quarter] : NULL;
}

static int16_t median(int a, int b, int c) {
    return (int16_t)(a < b ? clamp(c, a, b) : clamp(c, b, a));
}

Motion predicted_motion(const Macroblock *mb, int quarter, int reference) {
    const Motion *left, *top, *corner; /* The corner is the top right, or else the top left. */
    if (quarter == WHOLE || quarter == 0) {
        left = motion_in(mb->left, 1), top = motion_in(mb->top, 2);
        corner = quarter == WHOLE ? motion_in(mb->top_right, 2) : motion_in(mb->top, 3);
        if (!corner) corner = motion_in(mb->top_left, 3);
    } else if (quarter == 1) {
        left = motion_in(mb->own, 0), top = motion_in(mb->top, 3);
        corner = motion_in(mb->top_right ? mb->top_right : mb->top, 2);
    } else {
        left = quarter == 2 ? motion_in(mb->left, 3) : motion_in(mb->own, 2);
        top = motion_in(mb->own, quarter - 2), corner = motion_in(mb->own, 3 - quarter);
    }
    Motion a = left ? *left : missing;
    if (!top) return a;
    Motion b = *top, c = corner ? *corner : missing;
    if ((a.reference == reference) + (b.reference == reference) + (c.reference == reference) == 1)
        return a.reference == reference ? a : b.reference == reference ? b : c;
    return (Motion){median(a.x, b.x, c.x), median(a.y, b.y, c.y), (int16_t)reference};
}

Motion skip_motion(const Macroblock *mb) {
    if (!mb->left || !mb->top) return still;
    if (same_motion(mb->left->motion[1], still) || same_motion(mb->top->motion[2], still))
        return still;
    return predicted_motion(mb, WHOLE, PREVIOUS);
}

static Rows earlier_source(const History *history, int x, int y, Motion motion, Pixels *spare) {
    return luma_at(&history->references[motion.reference].source, x + motion.x, y + motion.y,
                   spare);
}

static Match whole(Motion motion, int copied, int cost) {
    return (Match){{motion, motion, motion, motion}, copied, cost};
}

Match find_match(Rows luma, int x, int y, const History *history, Motion likely, int bit_cost) {
    Pixels spare;
    if (rows_equal(luma, earlier_source(history, x, y, likely, &spare), MB))
        return whole(likely, ALL_BLOCKS, 0);

    Motion candidates[MAX_SHIFTS + 3] = {likely};
    int count = 1;
    for (int i = 0; i < history->shift_count; i++)
        if (!same_motion(history->shifts[i], likely)) candidates[count++] = history->shifts[i];
    if (!same_motion(still, likely)) candidates[count++] = still;
    if (history->reference_count > LONG_TERM) candidates[count++] = (Motion){0, 0, LONG_TERM};

    Match best = whole(still, 0, INT_MAX), split = whole(still, 0, SPLIT_BITS * bit_cost);
    int least[QUARTERS] = {INT_MAX, INT_MAX, INT_MAX, INT_MAX};
    for (int i = 0; i < count; i++) {
        uint16_t sums[LUMA_BLOCKS];
        block_differences(luma, earlier_source(history, x, y, candidates[i], &spare), MB, sums);
        int copied = 0, total = 0;
        for (int quarter = 0; quarter < QUARTERS; quarter++) {
            int cost = 0, blocks = 0;
            for (int j = 0; j < 4; j++) {
                int block = coding_order[4 * quarter + j];
                cost += sums[block] + (sums[block] ? BLOCK_BITS * bit_cost : 0);
                copied |= !sums[block] << block, blocks |= 1 << block;
            }
            total += cost;
            if (cost < least[quarter]) {
                least[quarter] = cost, split.motion[quarter] = candidates[i];
                split.copied = (split.copied & ~blocks) | (copied & blocks);
            }
        }
        if (total < best.cost) best = whole(candidates[i], copied, total);
        if (!total) return best;
    }
    for (int quarter = 0; quarter < QUARTERS; quarter++) split.cost += least[quarter];
    return split.cost < best.cost ? split : best;
}

/* An odd shift moves chroma by half a sample, which a decoder takes as the mean of those around. */
static void predict_chroma(uint8_t to[CHROMA_ROWS][MB], const Picture *from, int x, int y) {
    Pixels spares[4];
    if (!((x | y) & 1)) {
        copy_rows(to, MB, chroma_at(from, x, y, spares), CHROMA_ROWS);
        return;
    }
    Rows around[4];
    for (int i = 0; i < 4; i++)
        around[i] = chroma_at(from, (x + i % 2) & ~1, (y + i / 2) & ~1, &spares[i]);
    for (int row = 0; row < CHROMA_ROWS; row++) {
        uint8_t lines[4][MB];
        for (int i = 0; i < 4; i++) memcpy(lines[i], around[i].first + row * around[i].stride, MB);
        for (int i = 0; i < MB; i++)
            to[row][i] =
                (uint8_t)((lines[0][i] + lines[1][i] + lines[2][i] + lines[3][i] + 2) >> 2);
    }
}

/* Returns a bit for each quarter whose chroma equals its earlier source. */
static int predict(Pixels *to, const Macroblock *mb, const History *history, Motion motion) {
    const Reference *reference = &history->references[motion.reference];
    int x = mb->x + motion.x, y = mb->y + motion.y, copied = 0;
    Pixels spare;
    copy_rows(to->luma, MB, luma_at(&reference->decoded, x, y, &spare), MB);
    predict_chroma(to->chroma, &reference->decoded, x, y);
    if ((x | y) & 1) return 0;
    Rows earlier = chroma_at(&reference->source, x, y, &spare);
    if (rows_equal(rows_of(mb->source.chroma), earlier, CHROMA_ROWS)) return (1 << QUARTERS) - 1;
    uint16_t sums[CHROMA_BLOCKS];
    block_differences(rows_of(mb->source.chroma), earlier, CHROMA_ROWS, sums);
    for (int i = 0; i < QUARTERS; i++) copied |= !(sums[2 * i] | sums[2 * i + 1]) << i;
    return copied;
}

/* After an odd shift, chroma is always slightly off. A residual that small would cost more in its
 * header than it mends, so it waits until the error has grown. */
static bool is_chroma_close(const Macroblock *mb, const Quantiser *quantiser) {
    uint16_t sums[CHROMA_BLOCKS];
    block_differences(rows_of(mb->source.chroma), rows_of(mb->result.chroma), CHROMA_ROWS, sums);
    int total = 0;
    for (int i = 0; i < CHROMA_BLOCKS; i++) {
        if (10 * sums[i] > 3 * quantiser->step[0]) return false;
        total += sums[i];
    }
    return 5 * total <= 6 * quantiser->step[0];
}

void code_inter(Macroblock *mb, const History *history, const Match *match,
                const Quantisers *quantisers) {
    memcpy(mb->own->motion, match->motion, sizeof match->motion);
    mb->type = INTER_16X16;
    int copied_chroma = predict(&mb->result, mb, history, match->motion[0]);
    for (int quarter = 1; quarter < QUARTERS; quarter++) {
        if (same_motion(match->motion[quarter], match->motion[0])) continue;
        Pixels other;
        int bit = 1 << quarter, x = quarter % 2 * 8, y = quarter / 2 * 8;
        mb->type = INTER_8X8;
        copied_chroma =
            (copied_chroma & ~bit) | (predict(&other, mb, history, match->motion[quarter]) & bit);
        for (int i = y; i < y + 8; i++) memcpy(&mb->result.luma[i][x], &other.luma[i][x], 8);
        for (int i = y / 2; i < y / 2 + 4; i++)
            memcpy(&mb->result.chroma[i][x], &other.chroma[i][x], 8);
    }
    for (unsigned rest = ~(unsigned)match->copied & ALL_BLOCKS; rest; rest &= rest - 1)
        code_luma_block(mb, &quantisers->luma, __builtin_ctz(rest));
    if (copied_chroma == (1 << QUARTERS) - 1) return;
    if (match->copied == ALL_BLOCKS && is_chroma_close(mb, &quantisers->chroma)) return;
    code_chroma(mb, &quantisers->chroma, copied_chroma);
}
