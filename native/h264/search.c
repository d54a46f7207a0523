/* Finds the few shifts by which parts of the screen have moved, by looking for exact copies. */
#include "macroblock.h"

enum {
    MAX_SAMPLES = 24,
    MACROBLOCKS_A_SAMPLE = 12, /* A small change is cheaper to code than to search for. */
    MAX_DIAGONAL = 96,
    MAX_DIAGONAL_SEARCHES = 4,
    MIN_EDGES = 3,
};

typedef struct {
    const Picture *earlier;
    Rows luma;
    int x, y;
    int row;      /* the one that is compared first */
    uint64_t key; /* half of that row */
    int key_x;
} Sample;

/* Returns false for a block so plain that it would be found at many wrong shifts. */
static bool choose_key(Sample *sample) {
    int most = MIN_EDGES - 1;
    for (int row = 1; row < MB; row++)
        for (int x = 0; x < MB; x += 8) {
            const uint8_t *pixels = sample->luma.first + row * sample->luma.stride + x;
            if (!memcmp(pixels, pixels - sample->luma.stride, 8)) continue;
            int edges = 0;
            for (int i = 1; i < 8; i++) edges += pixels[i] != pixels[i - 1];
            if (edges <= most) continue;
            most = edges, sample->row = row, sample->key_x = x;
            memcpy(&sample->key, pixels, 8);
        }
    return most >= MIN_EDGES;
}

static inline bool is_at(const Sample *sample, int right, int down) {
    const Picture *earlier = sample->earlier;
    int x = sample->x + right, y = sample->y + down;
    if (!is_inside(earlier, x, y)) return false;
    const uint8_t *corner = earlier->luma + y * earlier->stride + x;
    return !memcmp(corner + sample->row * earlier->stride + sample->key_x, &sample->key, 8) &&
           rows_equal(sample->luma, (Rows){corner, earlier->stride}, MB);
}

/* Counts outward: 0, 1, -1, 2, -2 and so on. */
static inline int outward(int step) { return step % 2 ? (step + 1) / 2 : -step / 2; }

static bool search_straight(const Sample *sample, int max_shift, Motion *found) {
    for (int step = 1; step <= 2 * max_shift; step++) {
        int16_t shift = (int16_t)outward(step);
        bool is_vertical = is_at(sample, 0, shift);
        if (is_vertical || is_at(sample, shift, 0)) {
            *found = is_vertical ? (Motion){0, shift, PREVIOUS} : (Motion){shift, 0, PREVIOUS};
            return true;
        }
    }
    return false;
}

static bool search_diagonal(const Sample *sample, int max_shift, Motion *found) {
    const Picture *earlier = sample->earlier;
    int reach = clamp(MAX_DIAGONAL, 0, max_shift);
    int first = clamp(sample->x - reach, 0, earlier->width - MB);
    int last = clamp(sample->x + reach, 0, earlier->width - MB);
    for (int step = 1; step <= 2 * reach; step++) {
        int down = outward(step), y = sample->y + down;
        if (!is_inside(earlier, 0, y)) continue;
        const uint8_t *row = earlier->luma + (y + sample->row) * earlier->stride + sample->key_x;
        for (int x = first; x <= last; x++)
            if (!memcmp(row + x, &sample->key, 8) && is_at(sample, x - sample->x, down)) {
                found->x = (int16_t)(x - sample->x), found->y = (int16_t)down;
                return true;
            }
    }
    return false;
}

typedef struct {
    Motion shift;
    int votes;
} Candidate;

static void keep_the_best(History *history, Candidate *candidates, int count) {
    for (history->shift_count = 0; history->shift_count < MAX_SHIFTS && count;) {
        Candidate *best = candidates;
        for (int i = 1; i < count; i++)
            if (candidates[i].votes > best->votes) best = &candidates[i];
        if (!best->votes) return;
        history->shifts[history->shift_count++] = best->shift;
        best->votes = 0;
    }
}

void find_shifts(History *history, const Picture *picture, const int *changed, int count,
                 int max_shift) {
    const Picture *earlier = &history->references[PREVIOUS].source;
    int columns = earlier->width / MB,
        samples = clamp(count / MACROBLOCKS_A_SAMPLE, 0, MAX_SAMPLES);
    Candidate candidates[MAX_SHIFTS + MAX_SAMPLES];
    int known = 0, diagonal_searches = 0;
    for (; known < history->shift_count; known++)
        candidates[known] = (Candidate){history->shifts[known], 0};

    for (int i = 0; i < samples; i++) {
        /* Steps of the golden ratio spread even the first few samples over all that has changed. */
        int first = (int)(((uint32_t)(i + 1) * 2654435769u * (uint64_t)count) >> 32);
        Pixels spare;
        Sample sample = {.earlier = earlier};
        bool has_key = false;
        for (int next = first; next < first + MACROBLOCKS_A_SAMPLE && !has_key; next++) {
            sample.x = changed[next % count] % columns * MB,
            sample.y = changed[next % count] / columns * MB;
            sample.luma = luma_at(picture, sample.x, sample.y, &spare);
            has_key = choose_key(&sample);
        }
        if (!has_key || is_at(&sample, 0, 0)) continue;
        bool is_explained = false;
        for (int j = 0; j < known; j++)
            if (is_at(&sample, candidates[j].shift.x, candidates[j].shift.y))
                candidates[j].votes++, is_explained = true;
        if (is_explained) continue;
        Motion found = {0, 0, PREVIOUS};
        if (search_straight(&sample, max_shift, &found) ||
            (diagonal_searches++ < MAX_DIAGONAL_SEARCHES &&
             search_diagonal(&sample, max_shift, &found)))
            candidates[known++] = (Candidate){found, 1};
    }
    keep_the_best(history, candidates, known);
}
