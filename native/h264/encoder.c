/* A frame: which macroblocks have changed, and the pictures that are kept after it. */
#include <stdlib.h>

#include "encoder.h"

enum { MOST_BYTES_A_MACROBLOCK = 416, SPARE_BYTES = 4096, QP_STEP = 4 };
static const double RESTED_SECONDS = 0.2;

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

/* Returns the memory, which the encoder frees when it is closed. */
static void *own(H264Encoder *encoder, void *memory) {
    encoder->lacks_memory |= !memory;
    return encoder->allocations[encoder->allocation_count++] = memory;
}

H264Encoder *h264_open(const H264Settings *settings) {
    H264Encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder) return NULL;
    encoder->settings = *settings;
    encoder->columns = (settings->width + MB - 1) / MB,
    encoder->rows = (settings->height + MB - 1) / MB;
    encoder->qp = -1;

    Reference *references = encoder->history.references;
    Picture *pictures[] = {&references[0].source, &references[0].decoded, &references[1].source,
                           &references[1].decoded, &encoder->decoding};
    for (int i = 0; i < 5; i++) {
        *pictures[i] = picture_new(encoder->columns * MB, encoder->rows * MB);
        own(encoder, pictures[i]->luma);
    }
    size_t count = (size_t)(encoder->columns * encoder->rows);
    size_t most_bytes = count * MOST_BYTES_A_MACROBLOCK + SPARE_BYTES;
    encoder->changed.numbers = own(encoder, calloc(count, sizeof(int)));
    encoder->changed_before.numbers = own(encoder, calloc(count, sizeof(int)));
    encoder->since_long_term.numbers = own(encoder, calloc(count, sizeof(int)));
    encoder->changed_in = own(encoder, calloc(count, sizeof(uint64_t)));
    encoder->neighbours = own(encoder, calloc(count, sizeof(Neighbour)));
    encoder->is_damaged = own(encoder, calloc(count, sizeof(bool)));
    encoder->payload = own(encoder, calloc(most_bytes, 1));
    encoder->nal = own(encoder, calloc(most_bytes * 3 / 2, 1));
    if (!encoder->lacks_memory) return encoder;
    h264_close(encoder);
    return NULL;
}

void h264_close(H264Encoder *encoder) {
    for (int i = 0; i < encoder->allocation_count; i++) free(encoder->allocations[i]);
    free(encoder);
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

static void use_qp(H264Encoder *encoder, int qp) {
    if (qp == encoder->qp) return;
    int offset = encoder->settings.chroma_qp_index_offset;
    encoder->qp = qp;
    encoder->intra = quantisers_for(qp, offset, true);
    encoder->inter = quantisers_for(qp, offset, false);
}

/* Only something like noise passes the level's limit. It is coded again until it fits. */
static H264Output write_within_limit(H264Encoder *encoder, const Picture *picture, bool keyframe,
                                     bool keeps_previous) {
    const H264Settings *settings = &encoder->settings;
    for (int qp = keyframe ? settings->keyframe_qp : settings->qp;; qp += QP_STEP) {
        use_qp(encoder, clamp(qp, 0, H264_MAX_QP));
        H264Output output = write_slice(encoder, picture, keyframe, keeps_previous);
        if (output.size <= (size_t)settings->max_bytes || qp >= H264_MAX_QP) return output;
    }
}

H264Output h264_encode(H264Encoder *encoder, H264Input input, bool keyframe) {
    History *history = &encoder->history;
    Reference *previous = &history->references[PREVIOUS];
    Picture picture = input.nv12.data ? picture_of(input.nv12) : previous->source;
    int differing = encoder->since_long_term.count;
    begin_frame(encoder);
    if ((keyframe |= !encoder->keyframes)) {
        encoder->keyframe_at = encoder->frame, encoder->keyframes++;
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

    H264Output output = write_within_limit(encoder, &picture, keyframe, keeps_previous);

    if (keeps_previous) keep_previous(encoder, encoder->frame - 1);
    if (input.nv12.data) copy_listed(encoder, &previous->source, &picture, encoder->changed);
    Picture decoded = encoder->decoding;
    encoder->decoding = previous->decoded, previous->decoded = decoded;
    if (keyframe) keep_previous(encoder, encoder->frame);
    if (encoder->changed.count)
        encoder->last_change_time = input.time, encoder->last_change_count = encoder->changed.count;
    return output;
}

void h264_reconstruction(const H264Encoder *encoder, Image nv12) {
    const Picture *from = &encoder->history.references[PREVIOUS].decoded;
    Picture to = picture_of(nv12);
    for (int y = 0; y < to.height; y++)
        memcpy(to.luma + y * to.stride, from->luma + y * from->stride, (size_t)to.width);
    for (int y = 0; y < to.height / 2; y++)
        memcpy(to.chroma + y * to.stride, from->chroma + y * from->stride, (size_t)to.width);
}
