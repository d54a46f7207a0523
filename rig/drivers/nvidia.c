/* Stands in for both libcuda.so.1 and libnvidia-encode.so.1, as far as FFmpeg's NVENC needs them.
 * STAND_IN_FAIL_AT: the frame at which a session fails. STAND_IN_OLD: the driver is too old.
 * It allows one session at a time. */
#include <ffnvcodec/nvEncodeAPI.h>
#include <stdlib.h>
#include <string.h>

#include "pcm.h"

typedef struct {
    uint8_t *bytes;
    size_t size;
    uint64_t time;
} Buffer;

static struct { int is_open, width, height, frames; } session;

static int succeed() { return 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetName(char *name, int length, int device) { return strcpy(name, "stand-in"), 0; }
int cuDeviceComputeCapability(int *major, int *minor, int device) {
    return *major = 8, *minor = 9, 0;
}
int cuCtxCreate_v2(void **context, unsigned flags, int device) { return *context = &session, 0; }
/* FFmpeg looks up a hundred more, which need only succeed. The build lists them. */
#define SUCCEEDS(name) __attribute__((weak, alias("succeed"))) int name();
#include "cuda_functions.h"

static NVENCSTATUS open_session(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **encoder) {
    if (session.is_open) return NV_ENC_ERR_OUT_OF_MEMORY;
    session.is_open = 1, session.frames = 0, *encoder = &session;
    return 0;
}

static NVENCSTATUS close_session(void *encoder) { return session.is_open = 0; }
static NVENCSTATUS count_codecs(void *encoder, uint32_t *count) { return *count = 1, 0; }

static NVENCSTATUS list_codecs(void *encoder, GUID *codecs, uint32_t room, uint32_t *count) {
    return *codecs = NV_ENC_CODEC_H264_GUID, *count = 1, 0;
}

static NVENCSTATUS capability(void *encoder, GUID codec, NV_ENC_CAPS_PARAM *which, int *value) {
    int is_size =
        which->capsToQuery == NV_ENC_CAPS_WIDTH_MAX || which->capsToQuery == NV_ENC_CAPS_HEIGHT_MAX;
    return *value = is_size ? 4096 : 1, 0;
}

static NVENCSTATUS initialize(void *encoder, NV_ENC_INITIALIZE_PARAMS *params) {
    session.width = params->encodeWidth, session.height = params->encodeHeight;
    return 0;
}

static NVENCSTATUS header(void *encoder, NV_ENC_SEQUENCE_PARAM_PAYLOAD *payload) {
    *payload->outSPSPPSPayloadSize =
        pcm_header(payload->spsppsBuffer, session.width, session.height);
    return 0;
}

static Buffer *new_buffer(void) {
    Buffer *buffer = calloc(1, sizeof *buffer);
    buffer->bytes = malloc(pcm_bytes(session.width, session.height));
    return buffer;
}

static NVENCSTATUS free_buffer(void *encoder, void *buffer) {
    return free(((Buffer *)buffer)->bytes), free(buffer), 0;
}

static NVENCSTATUS new_input(void *encoder, NV_ENC_CREATE_INPUT_BUFFER *params) {
    return params->inputBuffer = new_buffer(), 0;
}

static NVENCSTATUS new_output(void *encoder, NV_ENC_CREATE_BITSTREAM_BUFFER *params) {
    return params->bitstreamBuffer = new_buffer(), 0;
}

static NVENCSTATUS lock_input(void *encoder, NV_ENC_LOCK_INPUT_BUFFER *lock) {
    lock->bufferDataPtr = ((Buffer *)lock->inputBuffer)->bytes, lock->pitch = session.width;
    return 0;
}

static NVENCSTATUS encode(void *encoder, NV_ENC_PIC_PARAMS *picture) {
    const char *fail_at = getenv("STAND_IN_FAIL_AT");
    if (fail_at && session.frames >= atoi(fail_at)) return NV_ENC_ERR_DEVICE_NOT_EXIST;
    if (picture->encodePicFlags & NV_ENC_PIC_FLAG_EOS) return 0;
    Buffer *in = picture->inputBuffer, *out = picture->outputBitstream;
    int width = session.width, height = session.height;
    out->size = pcm_picture(out->bytes, in->bytes, in->bytes + width * height, width, width, height,
                            session.frames++);
    out->time = picture->inputTimeStamp;
    return 0;
}

static NVENCSTATUS lock_output(void *encoder, NV_ENC_LOCK_BITSTREAM *lock) {
    Buffer *out = lock->outputBitstream;
    lock->bitstreamBufferPtr = out->bytes, lock->bitstreamSizeInBytes = out->size;
    lock->outputTimeStamp = out->time, lock->pictureType = NV_ENC_PIC_TYPE_IDR;
    return 0;
}

static const char *last_error(void *encoder) { return "the stand-in says no"; }

NVENCSTATUS NvEncodeAPIGetMaxSupportedVersion(uint32_t *version) {
    return *version = (getenv("STAND_IN_OLD") ? 9 : 99) << 4, 0;
}

NVENCSTATUS NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST *list) {
    for (void **entry = (void **)&list->nvEncOpenEncodeSession; entry < (void **)(list + 1);
         entry++)
        *entry = succeed;
    list->nvEncOpenEncodeSessionEx = open_session, list->nvEncDestroyEncoder = close_session;
    list->nvEncGetEncodeGUIDCount = count_codecs, list->nvEncGetEncodeGUIDs = list_codecs;
    list->nvEncGetEncodeCaps = capability, list->nvEncInitializeEncoder = initialize;
    list->nvEncGetSequenceParams = header, list->nvEncGetLastErrorString = last_error;
    list->nvEncCreateInputBuffer = new_input, list->nvEncDestroyInputBuffer = free_buffer;
    list->nvEncCreateBitstreamBuffer = new_output, list->nvEncDestroyBitstreamBuffer = free_buffer;
    list->nvEncLockInputBuffer = lock_input, list->nvEncLockBitstream = lock_output;
    list->nvEncEncodePicture = encode;
    return 0;
}
