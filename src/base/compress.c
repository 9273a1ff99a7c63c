#include "base/compress.h"

#include "base/context.h"

#define ZSTD_STATIC_LINKING_ONLY // for the custom allocator
#include <zstd.h>

#define STEP (32 * KIB)

struct compressor {
    struct context *context;
    ZSTD_CCtx *zstd;
};

static void *allocate(void *context, size_t size)
{
    return mem_alloc(context, size);
}

static void release(void *context, void *memory)
{
    mem_free(context, memory);
}

static bool check(struct context *context, size_t status)
{
    return !ZSTD_isError(status) ||
           context_fail(context, FAILURE_OUTPUT, "cannot compress: %s", ZSTD_getErrorName(status));
}

struct compressor *compressor_create(struct context *context, unsigned level)
{
    struct compressor *compressor = mem_alloc(context, sizeof *compressor);
    if (!compressor)
        return NULL;
    compressor->context = context;
    compressor->zstd = ZSTD_createCCtx_advanced((ZSTD_customMem){allocate, release, context});
    if (compressor->zstd &&
        check(context,
              ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, (int)level)))
        return compressor;
    compressor_destroy(compressor);
    return NULL;
}

void compressor_destroy(struct compressor *compressor)
{
    if (!compressor)
        return;
    ZSTD_freeCCtx(compressor->zstd);
    mem_free(compressor->context, compressor);
}

bool compressor_run(struct compressor *compressor, const void *bytes, size_t size,
                    enum compress_mode mode, struct text *packed)
{
    static const ZSTD_EndDirective directives[] = {ZSTD_e_continue, ZSTD_e_flush, ZSTD_e_end};
    ZSTD_inBuffer in = {.src = bytes, .size = size};
    for (;;) {
        ZSTD_outBuffer out = {.dst = text_reserve(packed, STEP), .size = STEP};
        if (!out.dst || context_failed(compressor->context))
            return false;
        size_t left = ZSTD_compressStream2(compressor->zstd, &out, &in, directives[mode]);
        packed->length += out.pos;
        if (!check(compressor->context, left))
            return false;
        if (in.pos == size && (mode == COMPRESS_CONTINUE || !left))
            return true;
    }
}
