/* A frame's one slice: its header, its macroblocks in order, and the NAL unit around them. */
#include <limits.h>

#include "encoder.h"

enum { NAL_SLICE = 0x41, NAL_IDR = 0x65, SLICE_P = 5, SLICE_I = 7 };
enum { FREE_LONG_TERM = 2, MAKE_LONG_TERM = 3 }; /* operations on the references */
enum { SHORTEST_RUN = 4 };

static const Neighbour unchanged = {
    .modes = {DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC, DC}};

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
            /* The standard frees the old one by itself, but some hardware decoders never do. */
            put_unsigned(bits, FREE_LONG_TERM);
            put_unsigned(bits, 0); /* long_term_pic_num */
            put_unsigned(bits, MAKE_LONG_TERM);
            put_unsigned(bits, 0); /* difference_of_pic_nums_minus1 */
            put_unsigned(bits, 0); /* long_term_frame_idx */
            put_unsigned(bits, 0); /* the end of the operations */
        }
    }
    put_signed(bits, encoder->qp - settings->pic_init_qp);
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

/* Returns whether it is unexplained. */
static bool code_predicted(Macroblock *mb, const H264Encoder *encoder) {
    int bit = bit_cost(&encoder->inter.luma);
    Match match =
        find_match(rows_of(mb->source.luma), mb->x, mb->y, &encoder->history, skip_motion(mb), bit);
    bool is_cheap = match.cost <= 32 * bit;
    if (is_cheap || !code_intra(mb, &encoder->decoding, &encoder->intra, match.cost))
        code_inter(mb, &encoder->history, &match, &encoder->inter);
    return match.cost && __builtin_popcount((unsigned)match.copied) < LUMA_BLOCKS / 2;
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
                code_intra(&mb, &encoder->decoding, &encoder->intra, INT_MAX);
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

H264Output write_slice(H264Encoder *encoder, const Picture *picture, bool keyframe,
                       bool keeps_previous) {
    Slice slice = {keyframe, encoder->settings.transform_8x8_mode, encoder->history.reference_count,
                   0};
    Bits bits = {.next = encoder->payload};
    put_slice_header(&bits, encoder, &slice, keeps_previous);
    int unexplained = put_macroblocks(&bits, encoder, &slice, picture);
    size_t size = wrap_in_nal(encoder->nal, keyframe ? NAL_IDR : NAL_SLICE, encoder->payload,
                              finish_bits(&bits));
    return (H264Output){encoder->nal, size, keyframe, encoder->changed.count, unexplained};
}
