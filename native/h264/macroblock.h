/* One macroblock on its way from pixels to bits, and the steps that it takes.
 *
 * Its luma blocks are numbered row by row. Its chroma is kept with U beside V while it is coded,
 * so those eight blocks are numbered row by row too, after the luma's. */
#ifndef RECORDER_H264_MACROBLOCK_H
#define RECORDER_H264_MACROBLOCK_H

#include "bits.h"
#include "blocks.h"

enum { LUMA_BLOCKS = 16, CHROMA_BLOCKS = 8, BLOCKS = 24, QUARTERS = 4 };
enum { NO_REFERENCE = -1, PREVIOUS, LONG_TERM };
enum { VERTICAL, HORIZONTAL, DC }; /* The modes of intra prediction, as luma numbers them. */

typedef enum { INTER_16X16, INTER_8X8, INTRA_4X4, INTRA_16X16, PCM } MacroblockType;

/* The order in which luma blocks are coded: quarter by quarter. */
static const uint8_t coding_order[16] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};

static inline int block_offset(int block) { return block / 4 * 4 * MB + block % 4 * 4; }

typedef struct {
    int16_t x, y; /* whole pixels */
    int16_t reference;
} Motion;

static inline bool same_motion(Motion a, Motion b) {
    return a.x == b.x && a.y == b.y && a.reference == b.reference;
}

/* What later macroblocks of the same frame are predicted from. */
typedef struct {
    Motion motion[QUARTERS];
    uint8_t counts[BLOCKS]; /* of levels that are not zero */
    uint8_t modes[LUMA_BLOCKS];
} Neighbour;

typedef struct {
    Quantiser luma, chroma;
} Quantisers;

typedef struct {
    int x, y;                                           /* in pixels */
    const Neighbour *left, *top, *top_right, *top_left; /* NULL outside the picture */
    Neighbour *own;
    Pixels source, result; /* The result is first the prediction. */
    MacroblockType type;
    int luma_mode, chroma_mode; /* for INTRA_16X16; for both intra types */
    int16_t levels[BLOCKS][16], luma_dc[16], chroma_dc[2][4];
    bool has_chroma_dc;
    bool overflows; /* Then only PCM is safe. */
} Macroblock;

/* residual.c: each function codes the difference from the prediction, and adds it to that. */

Quantisers quantisers_for(int qp, int chroma_qp_index_offset, bool intra);
void code_luma_block(Macroblock *mb, const Quantiser *quantiser, int block);
void code_luma_16x16(Macroblock *mb, const Quantiser *quantiser);
/* A quarter whose bit is set in `copied` shows what was coded before, and needs no more detail. */
void code_chroma(Macroblock *mb, const Quantiser *quantiser, int copied);

/* intra.c */

int predicted_mode(const Macroblock *mb, int block);
/* `around` is the frame so far. Returns false, with the work undone, at a cost of `limit`. */
bool code_intra(Macroblock *mb, const Picture *around, const Quantisers *quantisers, int limit);

/* Costs are sums of absolute differences. This is what one bit is worth in them. */
static inline int bit_cost(const Quantiser *quantiser) { return quantiser->step[0] / 40 + 1; }

/* inter.c */

enum { MAX_SHIFTS = 8, WHOLE = -1 };

typedef struct {
    Picture source, decoded;
} Reference;

typedef struct {
    Reference references[2];
    int reference_count;
    Motion shifts[MAX_SHIFTS]; /* the likeliest first */
    int shift_count;
} History;

typedef struct {
    Motion motion[QUARTERS];
    int copied; /* a bit for each luma block that equals its earlier source */
    int cost;
} Match;

/* The prediction of the vector for that reference, in a quarter or in the WHOLE macroblock. */
Motion predicted_motion(const Macroblock *mb, int quarter, int reference);
Motion skip_motion(const Macroblock *mb);
/* Tries `likely` first. */
Match find_match(Rows luma, int x, int y, const History *history, Motion likely, int bit_cost);
void code_inter(Macroblock *mb, const History *history, const Match *match,
                const Quantisers *quantisers);

/* search.c */

/* Renews the history's shifts from samples of the macroblocks that have changed. */
void find_shifts(History *history, const Picture *picture, const int *changed, int count,
                 int max_shift);

/* syntax.c */

typedef struct {
    bool is_keyframe, has_transform_flag;
    int reference_count;
    int skipped; /* macroblocks since the last one that was written */
} Slice;

/* If it must be PCM, its result and what its neighbours see change to that. */
void put_macroblock(Bits *bits, Slice *slice, Macroblock *mb);

#endif
