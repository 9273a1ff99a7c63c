#include "output/export/gzip.h"

#include "base/context.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + 15)
#define MEMORY_LEVEL 7
#define PIECE (16 * KIB)

struct gzip_writer {
    struct output *output;
    z_stream stream;
};

static void *allocate(void *context, unsigned count, unsigned size)
{
    return mem_alloc_array(context, MEMORY_GENERAL, count, size);
}

static void release(void *context, void *memory)
{
    mem_free(context, memory);
}

struct gzip_writer *gzip_writer_create(struct output *output)
{
    struct context *context = output->buffer.context;
    struct gzip_writer *writer = mem_alloc(context, sizeof *writer);
    if (!writer)
        return NULL;
    *writer =
        (struct gzip_writer){output, {.zalloc = allocate, .zfree = release, .opaque = context}};
    if (deflateInit2(&writer->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) == Z_OK)
        return writer;
    context_fail(context, FAILURE_OUTPUT, "cannot start to compress %s", output->name);
    mem_free(context, writer);
    return NULL;
}

void gzip_writer_destroy(struct gzip_writer *writer)
{
    if (!writer)
        return;
    deflateEnd(&writer->stream);
    mem_free(writer->output->buffer.context, writer);
}

void gzip_writer_take(struct gzip_writer *writer, struct text *text, bool is_last)
{
    z_stream *stream = &writer->stream;
    struct text *buffer = &writer->output->buffer;
    stream->next_in = (u8 *)text->bytes;
    stream->avail_in = (unsigned)text->length;
    text->length = 0;
    while ((stream->next_out = (u8 *)text_reserve(buffer, PIECE))) {
        stream->avail_out = PIECE;
        deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
        text_commit(buffer, (char *)stream->next_out);
        if (!output_flush_if_full(writer->output) || stream->avail_out)
            return;
    }
}
