/* What an encoder keeps from frame to frame. */
#ifndef RECORDER_H264_ENCODER_H
#define RECORDER_H264_ENCODER_H

#include "h264.h"
#include "macroblock.h"

/* Macroblocks by their numbers, which count row by row. */
typedef struct {
    int *numbers, count;
} List;

struct H264Encoder {
    H264Settings settings;
    int columns, rows;
    int qp; /* of the frame that is being coded, as are the quantisers */
    Quantisers intra, inter;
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
    double last_change_time;
    int last_change_count;
    uint8_t *payload, *nal;
    void *allocations[16]; /* for `h264_close` */
    int allocation_count;
    bool lacks_memory;
};

/* How many macroblocks lie side by side, from that place in the list on. */
static inline int run_at(const H264Encoder *encoder, List list, int start) {
    int first = list.numbers[start], most = encoder->columns - first % encoder->columns, run = 1;
    while (run < most && start + run < list.count && list.numbers[start + run] == first + run)
        run++;
    return run;
}

/* Codes the macroblocks that have changed, and leaves their results in `decoding`. */
H264Output write_slice(H264Encoder *encoder, const Picture *picture, bool keyframe,
                       bool keeps_previous);

#endif
