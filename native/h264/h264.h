/* An H.264 encoder for screens, whose cost follows what has changed.
 *
 * It decides on the source pictures. Where a block equals a block of an earlier source, it sends a
 * vector and no residual, so what only moves is coded once and never degrades.
 *
 * It writes slices only, for a header with: CAVLC, picture order type 2, two reference frames,
 * one of them active by default, and a deblocking filter that a slice may turn off. */
#ifndef RECORDER_H264_H
#define RECORDER_H264_H

#include <stdbool.h>

#include "../image/image.h"

enum { H264_MAX_SIDE = 16384, H264_MAX_QP = 51 };

typedef struct {
    int width, height; /* even */
    int qp, keyframe_qp;
    int max_bytes; /* of a frame, as the level allows; a larger one gets a coarser quantiser */
    int max_shift; /* in pixels, as the level allows */
    /* These must be as the header says. */
    int log2_max_frame_num, pic_init_qp, chroma_qp_index_offset, transform_8x8_mode;
} H264Settings;

typedef struct {
    Image nv12;        /* With no data, it is the picture before. */
    const Box *damage; /* It covers all that differs from the picture before. */
    int damage_count;
    double time; /* in seconds */
} H264Input;

typedef struct {
    const uint8_t *data; /* one NAL unit behind a start code, valid until the next call */
    size_t size;
    bool is_keyframe;
    int changed, unexplained; /* macroblocks; no shift explains most of an unexplained one */
} H264Output;

typedef struct H264Encoder H264Encoder;

/* Returns what is wrong with the settings, or NULL. */
const char *h264_check(const H264Settings *settings);
/* Returns NULL if there is no memory. */
H264Encoder *h264_open(const H264Settings *settings);
void h264_close(H264Encoder *encoder);

/* Whether the image is NV12 of the encoder's size. The functions below take no other. */
bool h264_fits(const H264Encoder *encoder, Image nv12);
H264Output h264_encode(H264Encoder *encoder, H264Input input, bool keyframe);
/* Writes what a decoder shows for the last frame. */
void h264_reconstruction(const H264Encoder *encoder, Image nv12);

#endif
