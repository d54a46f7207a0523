/* The variable-length code for a block of levels: clause 9.2 of the standard. */
#ifndef RECORDER_H264_CAVLC_H
#define RECORDER_H264_CAVLC_H

#include "bits.h"

/* Larger levels need a longer escape code, which some profiles forbid. */
enum { MAX_LEVEL = 2063, CHROMA_DC_CONTEXT = -1 };

/* `levels` are in the order of the scan. `context` is how many the neighbours have: nC. */
void put_levels(Bits *bits, const int16_t *levels, int length, int context);
void put_no_levels(Bits *bits, int context);

#endif
