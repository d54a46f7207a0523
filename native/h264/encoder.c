/* A frame: which macroblocks have changed, its slice, and the pictures that are kept after it. */
#include <limits.h>
#include <stdlib.h>

#include "h264.h"
#include "macroblock.h"

enum { MOST_BYTES_A_MACROBLOCK = 416, SPARE_BYTES = 4096, SHORTEST_RUN = 4 };
enum { NAL_SLICE = 0x41, NAL_IDR = 0x65, SLICE_P = 5, SLICE_I = 7, MAKE_LONG_TERM = 3 };
static const double RESTED_SECONDS = 0.2;

/* Macroblocks by their numbers, which count row by row. */
typedef struct {
    int *numbers, count;
} List;

struct H264Encoder {
    H264Settings settings;
    int columns, rows;
    Quantisers keyframe, intra, inter;
    History history;
    Picture decoding; /* It is the frame before the previous one, until it has caught up. */
    List changed, changed_before;
    List since_long_term; /* in no order */
    /* For each macroblock. Nothing is cleared between frames: `changed_in` tells what is current.
     */
    uint64_t *changed_in;
    Neighbour *neighbours;
    bool *is_damaged;
    bool is_copy[H264_MAX_SIDE / MB];          /* by column, in the run that is being coded */
    uint64_t frame, keyframe_at, long_term_at; /* Frames count from 1. */
    int keyframes;
    bool needs_keyframe;
    double last_change_time;
    int last_change_count;
    uint8_t *payload, *nal;
};

static const Neighbour unchanged = {
    .modes = {DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC}};

const char *h264_check(const H264Settings *settings) {
    for (int i = 0, side = settings->width; i < 2; i++, side = settings->height)
        if (side < 2 || side > H264_MAX_SIDE || side % 2) return "a side is even, from 2 to 16384";
    const int ranges[][3] = {
        {settings->qp, 0, H264_MAX_QP},          {settings->keyframe_qp, 0, H264_MAX_QP},
        {settings->pic_init_qp, 0, H264_MAX_QP}, {settings->chroma_qp_index_offset, -12, 12},
        {settings->log2_max_frame_num, 4, 16},   {settings->max_shift, 0, 511}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (ranges[i][0] < ranges[i][1] || ranges[i][0] > ranges[i][2])
            return "a setting is out of range";
    return NULL;
}

static void *allocate(size_t count, size_t size, bool *failed) {
    void *memory = calloc(count, size);
    *failed |= !memory;
    return memory;
}

H264Encoder *h264_open(const H264Settings *settings) {
    H264Encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder) return NULL;
    encoder->settings = *settings, encoder->needs_keyframe = true;
    encoder->columns = (settings->width + MB - 1) / MB,
    encoder->rows = (settings->height + MB - 1) / MB;
    int offset = settings->chroma_qp_index_offset;
    encoder->keyframe = quantisers_for(settings->keyframe_qp, offset, true);
    encoder->intra = quantisers_for(settings->qp, offset, true);
    encoder->inter = quantisers_for(settings->qp, offset, false);

    bool failed = false;
    Reference *references = encoder->history.references;
    Picture *pictures[] = {&references[0].source, &references[0].decoded, &references[1].source,
                           &references[1].decoded, &encoder->decoding};
    for (int i = 0; i < 5; i++) {
        *pictures[i] = picture_new(encoder->columns * MB, encoder->rows * MB);
        failed |= !pictures[i]->luma;
    }
    size_t count = (size_t)(encoder->columns * encoder->rows);
    size_t most_bytes = count * MOST_BYTES_A_MACROBLOCK + SPARE_BYTES;
    encoder->changed.numbers = allocate(count, sizeof(int), &failed);
    encoder->changed_before.numbers = allocate(count, sizeof(int), &failed);
    encoder->since_long_term.numbers = allocate(count, sizeof(int), &failed);
    encoder->changed_in = allocate(count, sizeof(uint64_t), &failed);
    encoder->neighbours = allocate(count, sizeof(Neighbour), &failed);
    encoder->is_damaged = allocate(count, sizeof(bool), &failed);
    encoder->payload = allocate(most_bytes, 1, &failed);
    encoder->nal = allocate(most_bytes * 3 / 2, 1, &failed);
    if (!failed) return encoder;
    h264_close(encoder);
    return NULL;
}

void h264_close(H264Encoder *encoder) {
    for (int i = 0; i < 2; i++) {
        free(encoder->history.references[i].source.luma);
        free(encoder->history.references[i].decoded.luma);
    }
    void *parts[] = {encoder->decoding.luma,
                     encoder->changed.numbers,
                     encoder->changed_before.numbers,
                     encoder->since_long_term.numbers,
                     encoder->changed_in,
                     encoder->neighbours,
                     encoder->is_damaged,
                     encoder->payload,
                     encoder->nal,
                     encoder};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) free(parts[i]);
}

bool h264_fits(const H264Encoder *encoder, Image nv12) {
    return nv12.width == encoder->settings.width && nv12.height == encoder->settings.height * 3 / 2;
}

static void note_change(H264Encoder *encoder, int number) {
    if (encoder->changed_in[number] <= encoder->long_term_at)
        encoder->since_long_term.numbers[encoder->since_long_term.count++] = number;
    encoder->changed_in[number] = encoder->frame;
    encoder->changed.numbers[encoder->changed.count++] = number;
}

static void begin_frame(H264Encoder *encoder) {
    List spare = encoder->changed_before;
    encoder->changed_before = encoder->changed;
    encoder->changed = (List){spare.numbers, 0};
    encoder->frame++;
}

static bool differs(const Picture *a, const Picture *b, int x, int y) {
    Pixels spare; /* Only `a` may be smaller than whole macroblocks. */
    return !rows_equal(luma_at(a, x, y, &spare), luma_at(b, x, y, NULL), MB) ||
           !rows_equal(chroma_at(a, x, y, &spare), chroma_at(b, x, y, NULL), CHROMA_ROWS);
}

static int to_macroblocks(long long pixels, int limit) {
    return pixels < 0 ? 0 : pixels / MB > limit ? limit : (int)(pixels / MB);
}

static void find_changes(H264Encoder *encoder, const Picture *picture, H264Input input) {
    int columns = encoder->columns, first_row = encoder->rows, end_row = 0;
    for (const Box *box = input.damage; box < input.damage + input.damage_count; box++) {
        int left = to_macroblocks(box->x, columns), top = to_macroblocks(box->y, encoder->rows);
        int right = to_macroblocks((long long)box->x + box->width + MB - 1, columns);
        int bottom = to_macroblocks((long long)box->y + box->height + MB - 1, encoder->rows);
        for (int row = top; row < bottom && left < right; row++)
            memset(encoder->is_damaged + row * columns + left, true, (size_t)(right - left));
        first_row = top < first_row ? top : first_row,
        end_row = bottom > end_row ? bottom : end_row;
    }
    const Picture *before = &encoder->history.references[PREVIOUS].source;
    for (int row = first_row; row < end_row; row++) {
        bool *is_damaged = encoder->is_damaged + row * columns;
        const bool *first = memchr(is_damaged, true, (size_t)columns);
        for (int column = first ? (int)(first - is_damaged) : columns; column < columns; column++) {
            if (is_damaged[column] && differs(picture, before, column * MB, row * MB))
                note_change(encoder, row * columns + column);
            is_damaged[column] = false;
        }
    }
}

/* How many macroblocks lie side by side, from that place in the list on. */
static int run_at(const H264Encoder *encoder, List list, int start) {
    int first = list.numbers[start], most = encoder->columns - first % encoder->columns, run = 1;
    while (run < most && start + run < list.count && list.numbers[start + run] == first + run)
        run++;
    return run;
}

static void copy_listed(const H264Encoder *encoder, Picture *to, const Picture *from, List list) {
    for (int i = 0, run; i < list.count; i += run) {
        int first = list.numbers[i], columns = encoder->columns;
        run = run_at(encoder, list, i);
        copy_macroblocks(to, from, first % columns * MB, first / columns * MB, run);
    }
}

/* Brings the older of the two decoded pictures up to date, where this frame will not. */
static void catch_up(H264Encoder *encoder) {
    List stale = {encoder->changed_before.numbers, 0};
    for (int i = 0; i < encoder->changed_before.count; i++)
        if (encoder->changed_in[stale.numbers[i]] != encoder->frame)
            stale.numbers[stale.count++] = stale.numbers[i];
    copy_listed(encoder, &encoder->decoding, &encoder->history.references[PREVIOUS].decoded, stale);
}

/* The long-term picture is the last one that was at rest before a large change. So a return to it
 * is free: a caret's blink, a menu that closes, or the tab before. */
static bool is_worth_keeping(const H264Encoder *encoder, double time, int differing) {
    int count = encoder->changed.count;
    bool was_at_rest = time - encoder->last_change_time >= RESTED_SECONDS ||
                       8 * encoder->last_change_count < count;
    return encoder->history.reference_count > 1 && differing && was_at_rest &&
           4 * count >= differing;
}

/* Makes the previous picture, which is that frame, the long-term one. */
static void keep_previous(H264Encoder *encoder, uint64_t frame) {
    Reference *references = encoder->history.references;
    List *list = &encoder->since_long_term;
    copy_listed(encoder, &references[LONG_TERM].source, &references[PREVIOUS].source, *list);
    copy_listed(encoder, &references[LONG_TERM].decoded, &references[PREVIOUS].decoded, *list);
    encoder->long_term_at = frame;
    list->count = frame == encoder->frame ? 0 : encoder->changed.count;
    memcpy(list->numbers, encoder->changed.numbers, (size_t)list->count * sizeof(int));
}

/* Clause 7.3.3. A keyframe is the first long-term picture, and there is at most one other. */
static void put_slice_header(Bits *bits, const H264Encoder *encoder, const Slice *slice,
                             bool keeps_previous) {
    const H264Settings *settings = &encoder->settings;
    uint64_t frame_num =
        (encoder->frame - encoder->keyframe_at) % (1u << settings->log2_max_frame_num);
    put_unsigned(bits, 0); /* first_mb_in_slice */
    put_unsigned(bits, slice->is_keyframe ? SLICE_I : SLICE_P);
    put_unsigned(bits, 0); /* pic_parameter_set_id */
    put_bits(bits, settings->log2_max_frame_num, (int)frame_num);
    if (slice->is_keyframe) {
        /* Two keyframes in a row must differ in idr_pic_id, and x264's have 0 and 1. */
        put_unsigned(bits, 2 + encoder->keyframes % 2);
        put_bits(bits, 1, 0); /* no_output_of_prior_pics_flag */
        put_bits(bits, 1, 1); /* long_term_reference_flag */
    } else {
        put_bits(bits, 1, slice->reference_count > 1); /* num_ref_idx_active_override_flag */
        if (slice->reference_count > 1) put_unsigned(bits, slice->reference_count - 1);
        put_bits(bits, 1, 0);              /* ref_pic_list_modification_flag_l0 */
        put_bits(bits, 1, keeps_previous); /* adaptive_ref_pic_marking_mode_flag */
        if (keeps_previous) {
            put_unsigned(bits, MAKE_LONG_TERM);
            put_unsigned(bits, 0); /* difference_of_pic_nums_minus1 */
            put_unsigned(bits, 0); /* long_term_frame_idx */
            put_unsigned(bits, 0); /* the end of the operations */
        }
    }
    put_signed(bits,
               (slice->is_keyframe ? settings->keyframe_qp : settings->qp) - settings->pic_init_qp);
    put_unsigned(bits, 1); /* The deblocking filter is off, since it would blur what is copied. */
}

static const Neighbour *neighbour(const H264Encoder *encoder, int number, bool exists) {
    if (!exists) return NULL;
    return encoder->changed_in[number] == encoder->frame ? &encoder->neighbours[number]
                                                         : &unchanged;
}

static void begin_macroblock(Macroblock *mb, H264Encoder *encoder, int number) {
    int columns = encoder->columns, column = number % columns, row = number / columns;
    mb->x = column * MB, mb->y = row * MB;
    mb->left = neighbour(encoder, number - 1, column);
    mb->top = neighbour(encoder, number - columns, row);
    mb->top_left = neighbour(encoder, number - columns - 1, row && column);
    mb->top_right = neighbour(encoder, number - columns + 1, row && column + 1 < columns);
    mb->own = &encoder->neighbours[number], *mb->own = unchanged;
    mb->type = INTER_16X16, mb->has_chroma_dc = mb->overflows = false;
}

static bool is_unexplained(const Match *match) {
    return __builtin_popcount((unsigned)match->copied) < LUMA_BLOCKS / 2;
}

/* Returns whether it is unexplained. */
static bool code_predicted(Macroblock *mb, const H264Encoder *encoder) {
    int bit = bit_cost(&encoder->inter.luma);
    Match match =
        find_match(rows_of(mb->source.luma), mb->x, mb->y, &encoder->history, skip_motion(mb), bit);
    bool is_cheap = match.cost <= 32 * bit;
    if (is_cheap || !code_intra(mb, &encoder->decoding, &encoder->intra, match.cost))
        code_inter(mb, &encoder->history, &match, &encoder->inter);
    return match.cost && is_unexplained(&match);
}

/* Most of a scroll is one shift. Such macroblocks are found and copied by whole rows of pixels,
 * which memory gives twice as fast as it gives blocks. Returns where that run of the list ends. */
static int copy_shifted_run(H264Encoder *encoder, const Picture *picture, int start) {
    const History *history = &encoder->history;
    int count = run_at(encoder, encoder->changed, start), first = encoder->changed.numbers[start];
    bool *is_copy = encoder->is_copy + first % encoder->columns;
    int x = first % encoder->columns * MB, y = first / encoder->columns * MB;
    memset(is_copy, false, (size_t)count);
    Motion shift = history->shifts[0];
    if (!history->shift_count || (shift.x | shift.y) & 1) return start + count;

    const Reference *previous = &history->references[PREVIOUS];
    int from = 0, to = count;
    while (from < to && !is_inside(&previous->source, x + MB * from + shift.x, y + shift.y)) from++;
    while (from < to && !(is_inside(&previous->source, x + MB * (to - 1) + shift.x, y + shift.y) &&
                          is_inside(picture, x + MB * (to - 1), y)))
        to--;
    if (to - from >= SHORTEST_RUN) {
        Box run = {x + MB * from, y, MB * (to - from), MB};
        find_copies(picture, run, &previous->source, shift.x, shift.y, is_copy + from);
        copy_shifted(&encoder->decoding, run, &previous->decoded, shift.x, shift.y);
    }
    return start + count;
}

/* Whether `copy_shifted_run` has done the work, and a skip says so. */
static bool skips_with_its_run(Macroblock *mb, const H264Encoder *encoder) {
    Motion shift = encoder->history.shifts[0];
    if (!encoder->is_copy[mb->x / MB] || !mb->left || !mb->top ||
        !same_motion(mb->left->motion[1], shift) || !same_motion(mb->top->motion[2], shift))
        return false;
    for (int i = 0; i < QUARTERS; i++) mb->own->motion[i] = shift;
    return true;
}

/* Returns how many macroblocks are unexplained. */
static int put_macroblocks(Bits *bits, H264Encoder *encoder, Slice *slice, const Picture *picture) {
    int total = encoder->columns * encoder->rows, next = 0, run_end = 0, unexplained = 0;
    Macroblock mb;
    for (int i = 0; i < encoder->changed.count; i++) {
        int number = encoder->changed.numbers[i];
        slice->skipped += number - next, next = number + 1;
        if (i == run_end && !slice->is_keyframe) run_end = copy_shifted_run(encoder, picture, i);
        begin_macroblock(&mb, encoder, number);
        if (!slice->is_keyframe && skips_with_its_run(&mb, encoder)) {
            slice->skipped++;
        } else {
            load_pixels(&mb.source, picture, mb.x, mb.y);
            if (slice->is_keyframe)
                code_intra(&mb, &encoder->decoding, &encoder->keyframe, INT_MAX);
            else
                unexplained += code_predicted(&mb, encoder);
            put_macroblock(bits, slice, &mb);
            store_rows(&encoder->decoding, mb.x, mb.y, rows_of(mb.result.luma),
                       rows_of(mb.result.chroma));
        }
        /* A skip means the predicted vector. Right of a change, standing still may need saying. */
        if (mb.x / MB + 1 < encoder->columns && encoder->changed_in[next] != encoder->frame) {
            begin_macroblock(&mb, encoder, next++);
            put_macroblock(bits, slice, &mb);
        }
    }
    if ((slice->skipped += total - next)) put_unsigned(bits, slice->skipped);
    return unexplained;
}

/* A payload must not look like a start code, so a 3 goes after two zeros wherever it might. */
static size_t wrap_in_nal(uint8_t *nal, uint8_t header, const uint8_t *from, const uint8_t *end) {
    uint8_t *to = (uint8_t *)memcpy(nal, (uint8_t[]){0, 0, 0, 1, header}, 5) + 5;
    for (const uint8_t *zero; (zero = memchr(from, 0, (size_t)(end - from)));) {
        bool escapes = end - zero > 2 && !zero[1] && zero[2] <= 3;
        size_t length = (size_t)(zero - from) + 1 + escapes;
        to = (uint8_t *)memcpy(to, from, length) + length, from += length;
        if (escapes) *to++ = 3;
    }
    memcpy(to, from, (size_t)(end - from));
    return (size_t)(to - nal + (end - from));
}

H264Output h264_encode(H264Encoder *encoder, H264Input input, bool keyframe) {
    History *history = &encoder->history;
    Reference *previous = &history->references[PREVIOUS];
    Picture picture = input.nv12.data ? picture_of(input.nv12) : previous->source;
    int differing = encoder->since_long_term.count;
    begin_frame(encoder);
    if ((keyframe |= encoder->needs_keyframe)) {
        encoder->keyframe_at = encoder->frame, encoder->keyframes++,
        encoder->needs_keyframe = false;
        for (int i = 0; i < encoder->columns * encoder->rows; i++) note_change(encoder, i);
    } else {
        find_changes(encoder, &picture, input);
        catch_up(encoder);
        if (encoder->changed.count)
            find_shifts(history, &picture, encoder->changed.numbers, encoder->changed.count,
                        encoder->settings.max_shift);
    }
    history->reference_count = encoder->frame - encoder->keyframe_at < 2 ? 1 : 2;
    bool keeps_previous = is_worth_keeping(encoder, input.time, differing);

    Slice slice = {keyframe, encoder->settings.transform_8x8_mode, history->reference_count, 0};
    Bits bits = {.next = encoder->payload};
    put_slice_header(&bits, encoder, &slice, keeps_previous);
    int unexplained = put_macroblocks(&bits, encoder, &slice, &picture);
    size_t size = wrap_in_nal(encoder->nal, keyframe ? NAL_IDR : NAL_SLICE, encoder->payload,
                              finish_bits(&bits));

    if (keeps_previous) keep_previous(encoder, encoder->frame - 1);
    if (input.nv12.data) copy_listed(encoder, &previous->source, &picture, encoder->changed);
    Picture decoded = encoder->decoding;
    encoder->decoding = previous->decoded, previous->decoded = decoded;
    if (keyframe) keep_previous(encoder, encoder->frame);
    if (encoder->changed.count)
        encoder->last_change_time = input.time, encoder->last_change_count = encoder->changed.count;
    return (H264Output){encoder->nal, size, keyframe, encoder->changed.count, unexplained};
}

H264Output h264_survey(H264Encoder *encoder, H264Input input) {
    History *history = &encoder->history;
    Picture *before = &history->references[PREVIOUS].source;
    Picture picture = input.nv12.data ? picture_of(input.nv12) : *before;
    begin_frame(encoder);
    encoder->needs_keyframe = true, history->reference_count = 1;
    find_changes(encoder, &picture, input);
    List changed = encoder->changed;
    find_shifts(history, &picture, changed.numbers, changed.count, encoder->settings.max_shift);
    Motion likely = history->shift_count ? history->shifts[0] : (Motion){0, 0, PREVIOUS};
    int unexplained = 0;
    for (int i = 0; i < changed.count; i++) {
        Pixels spare;
        int x = changed.numbers[i] % encoder->columns * MB,
            y = changed.numbers[i] / encoder->columns * MB;
        Match match = find_match(luma_at(&picture, x, y, &spare), x, y, history, likely, 1);
        unexplained += is_unexplained(&match);
    }
    copy_listed(encoder, before, &picture, changed);
    return (H264Output){.changed = changed.count, .unexplained = unexplained};
}

void h264_reconstruction(const H264Encoder *encoder, Image nv12) {
    const Picture *from = &encoder->history.references[PREVIOUS].decoded;
    Picture to = picture_of(nv12);
    for (int y = 0; y < to.height; y++)
        memcpy(to.luma + y * to.stride, from->luma + y * from->stride, (size_t)to.width);
    for (int y = 0; y < to.height / 2; y++)
        memcpy(to.chroma + y * to.stride, from->chroma + y * from->stride, (size_t)to.width);
}
