/* Predicts a macroblock from the pixels above it and to its left: clause 8.3 of the standard.
 * Only the three straight modes are used, since a screen's edges are straight. */
#include <limits.h>
#include <stdlib.h>

#include "macroblock.h"

enum { MID_GREY = 128, OTHER_MODE_BITS = 3, BLOCK_BITS = 6 };

/* The mean of whichever sums there are. A negative one is missing. */
static int mean_of(int top, int left, int count) {
    if (top >= 0 && left >= 0) return (top + left + count) / (2 * count);
    if (top < 0 && left < 0) return MID_GREY;
    return ((top >= 0 ? top : left) + count / 2) / count;
}

static inline int sum_of(const uint8_t *first, ptrdiff_t step, int count) {
    if (!first) return -1;
    int sum = 0;
    for (int i = 0; i < count; i++) sum += first[i * step];
    return sum;
}

static int difference(const void *a, const void *b, int rows) {
    uint16_t sums[LUMA_BLOCKS];
    block_differences(rows_of(a), rows_of(b), rows, sums);
    int total = 0;
    for (int i = 0; i < rows; i++) total += sums[i];
    return total;
}

/* The pixels around a block. Each is NULL at the picture's edge. */
typedef struct {
    const uint8_t *top, *left;
    ptrdiff_t left_step;
} Edges;

static Edges edges_at(const Macroblock *mb, const uint8_t *corner, ptrdiff_t stride, int depth) {
    return (Edges){mb->top ? corner - stride : NULL, mb->left ? corner - depth : NULL, stride};
}

static bool allows(Edges edges, int mode) {
    return mode == DC || (mode == VERTICAL ? edges.top : edges.left);
}

static void predict_16x16(uint8_t to[MB][MB], Edges edges, int mode) {
    int mean = mode == DC
                   ? mean_of(sum_of(edges.top, 1, MB), sum_of(edges.left, edges.left_step, MB), MB)
                   : 0;
    for (int y = 0; y < MB; y++)
        if (mode == VERTICAL)
            memcpy(to[y], edges.top, MB);
        else
            memset(to[y], mode == DC ? mean : edges.left[y * edges.left_step], MB);
}

static void predict_chroma_dc(uint8_t to[CHROMA_ROWS][MB], Edges edges) {
    for (int quarter = 0; quarter < QUARTERS; quarter++)
        for (int plane = 0; plane < 2; plane++) {
            int x = quarter % 2 * 8 + plane, y = quarter / 2 * 4;
            int top = edges.top ? sum_of(edges.top + x, 2, 4) : -1;
            int left = edges.left
                           ? sum_of(edges.left + y * edges.left_step + plane, edges.left_step, 4)
                           : -1;
            /* The two quarters off the diagonal use only the edge that they touch. */
            if (quarter == 1 && top >= 0) left = -1;
            if (quarter == 2 && left >= 0) top = -1;
            uint8_t mean = (uint8_t)mean_of(top, left, 4);
            for (int i = 0; i < 4; i++) to[y][x + 2 * i] = mean;
        }
    for (int y = 0; y < CHROMA_ROWS; y++)
        if (y % 4) memcpy(to[y], to[y / 4 * 4], MB);
}

static void predict_chroma(uint8_t to[CHROMA_ROWS][MB], Edges edges, int mode) {
    if (mode == DC) {
        predict_chroma_dc(to, edges);
        return;
    }
    for (int y = 0; y < CHROMA_ROWS; y++)
        if (mode == VERTICAL)
            memcpy(to[y], edges.top, MB);
        else
            for (int x = 0; x < MB; x += 2) memcpy(&to[y][x], edges.left + y * edges.left_step, 2);
}

static void code_intra_chroma(Macroblock *mb, const Picture *around, const Quantiser *quantiser) {
    Edges edges =
        edges_at(mb, around->chroma + mb->y / 2 * around->stride + mb->x, around->stride, 2);
    int least = INT_MAX;
    for (int mode = DC; mode >= VERTICAL && least; mode--) {
        uint8_t prediction[CHROMA_ROWS][MB];
        if (!allows(edges, mode)) continue;
        predict_chroma(prediction, edges, mode);
        int cost = difference(mb->source.chroma, prediction, CHROMA_ROWS);
        if (cost < least) {
            least = cost, mb->chroma_mode = mode;
            memcpy(mb->result.chroma, prediction, sizeof prediction);
        }
    }
    code_chroma(mb, quantiser, 0);
}

static int choose_16x16(Macroblock *mb, Edges edges) {
    int least = INT_MAX;
    for (int mode = VERTICAL; mode <= DC && least; mode++) {
        uint8_t prediction[MB][MB];
        if (!allows(edges, mode)) continue;
        predict_16x16(prediction, edges, mode);
        int cost = difference(mb->source.luma, prediction, MB);
        if (cost < least) {
            least = cost, mb->luma_mode = mode;
            memcpy(mb->result.luma, prediction, sizeof prediction);
        }
    }
    return least;
}

int predicted_mode(const Macroblock *mb, int block) {
    const Neighbour *left = block % 4 ? mb->own : mb->left, *top = block / 4 ? mb->own : mb->top;
    if (!left || !top) return DC;
    int beside = left->modes[block / 4 * 4 + (block + 3) % 4],
        above = top->modes[(block + 12) % 16];
    return beside < above ? beside : above;
}

/* Leaves the best prediction in the result, and returns its sum of differences. */
static int choose_4x4(Macroblock *mb, Edges edges, int block, int other_mode_cost) {
    /* The three predictions lie side by side, so that one call compares them all. */
    uint32_t source[4][4], predictions[4][4], top = 0;
    uint8_t *result = (uint8_t *)mb->result.luma + block_offset(block);
    if (edges.top) memcpy(&top, edges.top, 4);
    int mean = mean_of(sum_of(edges.top, 1, 4), sum_of(edges.left, edges.left_step, 4), 4);
    for (int y = 0; y < 4; y++) {
        uint32_t row;
        memcpy(&row, (uint8_t *)mb->source.luma + block_offset(block) + y * MB, 4);
        for (int mode = 0; mode < 4; mode++) source[y][mode] = row;
        predictions[y][VERTICAL] = top;
        predictions[y][HORIZONTAL] = edges.left ? edges.left[y * edges.left_step] * 0x01010101u : 0;
        predictions[y][DC] = predictions[y][DC + 1] = (uint32_t)mean * 0x01010101u;
    }
    uint16_t sums[4];
    block_differences(rows_of(source), rows_of(predictions), 4, sums);
    int expected = predicted_mode(mb, block), best = DC, least = INT_MAX;
    for (int mode = VERTICAL; mode <= DC; mode++) {
        int cost = sums[mode] + (mode == expected ? 0 : other_mode_cost);
        if (allows(edges, mode) && cost < least) least = cost, best = mode;
    }
    for (int y = 0; y < 4; y++) memcpy(result + y * MB, &predictions[y][best], 4);
    mb->own->modes[block] = (uint8_t)best;
    return sums[best];
}

static bool code_4x4(Macroblock *mb, Edges outer, const Quantiser *quantiser, int limit) {
    int cost = 0, bit = bit_cost(quantiser);
    for (int i = 0; i < LUMA_BLOCKS; i++) {
        int block = coding_order[i], x = block % 4 * 4, y = block / 4 * 4;
        const uint8_t *corner = (uint8_t *)mb->result.luma + block_offset(block);
        Edges edges = {corner - (y ? MB : 0), corner - (x ? 1 : 0), MB};
        if (!y) edges.top = outer.top ? outer.top + x : NULL;
        if (!x) edges.left = outer.left ? outer.left + y * outer.left_step : NULL;
        if (!x) edges.left_step = outer.left_step;
        int sum = choose_4x4(mb, edges, block, OTHER_MODE_BITS * bit);
        cost += sum + 2 * bit;
        if (cost >= limit) return false;
        if (sum) code_luma_block(mb, quantiser, block);
        if (mb->own->counts[block]) cost += BLOCK_BITS * bit;
    }
    return true;
}

bool code_intra(Macroblock *mb, const Picture *around, const Quantisers *quantisers, int limit) {
    const Quantiser *luma = &quantisers->luma;
    Edges edges = edges_at(mb, around->luma + mb->y * around->stride + mb->x, around->stride, 1);
    int cost = choose_16x16(mb, edges);
    bool is_smooth = cost < 128 * bit_cost(luma) ||
                     rows_equal(rows_of(mb->source.luma), (Rows){mb->source.luma[0], 0}, MB);
    if (is_smooth && cost < limit) {
        mb->type = INTRA_16X16;
        if (cost)
            code_luma_16x16(mb, luma);
        else
            memset(mb->luma_dc, 0, sizeof mb->luma_dc);
    } else if (code_4x4(mb, edges, luma, limit)) {
        mb->type = INTRA_4X4;
    } else {
        memset(mb->own->counts, 0, sizeof mb->own->counts);
        memset(mb->own->modes, DC, sizeof mb->own->modes);
        return mb->overflows = false;
    }
    for (int i = 0; i < QUARTERS; i++) mb->own->motion[i] = (Motion){0, 0, NO_REFERENCE};
    code_intra_chroma(mb, around, &quantisers->chroma);
    return true;
}
