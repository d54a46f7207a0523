/* A libva driver that encodes H.264. Like some real ones, it gives its header only with a frame.
 * STAND_IN_FAIL_AT: the frame at which a context fails. */
#include <stdlib.h>
#include <string.h>
#include <va/va_backend.h>
#include <va/va_enc_h264.h>

#include "pcm.h"

/* Surfaces, images and buffers are all blocks of memory, and an id is a place in this table. */
static struct {
    uint8_t *bytes;
    VABufferType type;
    int width, height;
} blocks[1 << 16];
static unsigned surface, coded, frames;

static unsigned new_block(size_t size, VABufferType type, int width, int height) {
    unsigned id = 1;
    while (blocks[id].bytes) id++;
    blocks[id].bytes = calloc(1, size + sizeof(VACodedBufferSegment));
    blocks[id].type = type, blocks[id].width = width, blocks[id].height = height;
    return id;
}

static VAStatus succeed() { return 0; }

static VAStatus free_block(VADriverContextP driver, unsigned id) {
    return free(blocks[id].bytes), blocks[id].bytes = NULL, 0;
}

static VAStatus profiles(VADriverContextP driver, VAProfile *list, int *count) {
    return *list = VAProfileH264High, *count = 1, 0;
}

static VAStatus entrypoints(VADriverContextP driver, VAProfile profile, VAEntrypoint *list,
                            int *count) {
    return *list = VAEntrypointEncSlice, *count = 1, 0;
}

static VAStatus attributes(VADriverContextP driver, VAProfile profile, VAEntrypoint entrypoint,
                           VAConfigAttrib *list, int count) {
    for (; count--; list++)
        list->value = list->type == VAConfigAttribRTFormat          ? VA_RT_FORMAT_YUV420
                      : list->type == VAConfigAttribRateControl     ? VA_RC_CQP
                      : list->type == VAConfigAttribEncMaxRefFrames ? 1
                                                                    : VA_ATTRIB_NOT_SUPPORTED;
    return 0;
}

static VAStatus new_config(VADriverContextP driver, VAProfile profile, VAEntrypoint entrypoint,
                           VAConfigAttrib *list, int count, VAConfigID *id) {
    return *id = 1, 0;
}

static VAStatus surface_attributes(VADriverContextP driver, VAConfigID config,
                                   VASurfaceAttrib *list, unsigned *count) {
    if (list)
        *list = (VASurfaceAttrib){VASurfaceAttribPixelFormat,
                                  VA_SURFACE_ATTRIB_GETTABLE,
                                  {VAGenericValueTypeInteger, {VA_FOURCC_NV12}}};
    return *count = 1, 0;
}

static VAStatus image_formats(VADriverContextP driver, VAImageFormat *list, int *count) {
    return *list = (VAImageFormat){.fourcc = VA_FOURCC_NV12}, *count = 1, 0;
}

static VAStatus new_surfaces(VADriverContextP driver, unsigned format, unsigned width,
                             unsigned height, VASurfaceID *ids, unsigned count,
                             VASurfaceAttrib *list, unsigned length) {
    while (count--) *ids++ = new_block(2 * width * height, VAImageBufferType, width, height);
    return 0;
}

static VAStatus derive_image(VADriverContextP driver, VASurfaceID id, VAImage *image) {
    unsigned width = blocks[id].width, height = blocks[id].height;
    *image = (VAImage){id,    {VA_FOURCC_NV12}, id,
                       width, height,           2 * width * height,
                       2,     {width, width},   {0, width * height}};
    return 0;
}

static VAStatus new_context(VADriverContextP driver, VAConfigID config, int width, int height,
                            int flags, VASurfaceID *targets, int count, VAContextID *id) {
    return frames = 0, *id = 1, 0;
}

static VAStatus new_buffer(VADriverContextP driver, VAContextID context, VABufferType type,
                           unsigned size, unsigned count, void *data, VABufferID *id) {
    *id = new_block(2 * size * count, type, 0, 0);
    if (data) memcpy(blocks[*id].bytes, data, size * count);
    return 0;
}

static VAStatus map(VADriverContextP driver, VABufferID id, void **to) {
    return *to = blocks[id].bytes, 0;
}
static VAStatus begin(VADriverContextP driver, VAContextID context, VASurfaceID id) {
    return surface = id, 0;
}

static VAStatus render(VADriverContextP driver, VAContextID context, VABufferID *ids, int count) {
    for (; count--; ids++)
        if (blocks[*ids].type == VAEncPictureParameterBufferType)
            coded = ((VAEncPictureParameterBufferH264 *)blocks[*ids].bytes)->coded_buf;
    return 0;
}

static VAStatus end(VADriverContextP driver, VAContextID context) {
    const char *fail_at = getenv("STAND_IN_FAIL_AT");
    if (fail_at && frames >= (unsigned)atoi(fail_at)) return VA_STATUS_ERROR_OPERATION_FAILED;
    int width = blocks[surface].width, height = blocks[surface].height;
    uint8_t *luma = blocks[surface].bytes;
    VACodedBufferSegment *segment = (VACodedBufferSegment *)blocks[coded].bytes;
    segment->buf = segment + 1;
    segment->size =
        pcm_picture(segment->buf, luma, luma + width * height, width, width, height, frames++);
    return 0;
}

VAStatus __vaDriverInit_1_0(VADriverContextP driver) {
    struct VADriverVTable *table = driver->vtable;
    for (void **entry = (void **)table; entry <= (void **)&table->vaSetDisplayAttributes; entry++)
        *entry = succeed;
    driver->max_profiles = driver->max_entrypoints = driver->max_image_formats = 1;
    driver->max_attributes = driver->max_subpic_formats = driver->max_display_attributes = 1;
    driver->str_vendor = "stand-in";
    table->vaQueryConfigProfiles = profiles, table->vaQueryConfigEntrypoints = entrypoints;
    table->vaGetConfigAttributes = attributes, table->vaCreateConfig = new_config;
    table->vaQuerySurfaceAttributes = surface_attributes,
    table->vaQueryImageFormats = image_formats;
    table->vaCreateSurfaces2 = new_surfaces, table->vaDeriveImage = derive_image;
    table->vaCreateContext = new_context, table->vaCreateBuffer = new_buffer;
    table->vaMapBuffer = map, table->vaDestroyBuffer = free_block;
    table->vaBeginPicture = begin, table->vaRenderPicture = render, table->vaEndPicture = end;
    return 0;
}
