// Where a command's text goes: a descriptor that the caller owns, behind a buffer.
#pragma once

#include "base/text.h"

struct output {
    struct text buffer; // append here, and call output_flush_if_full() now and then
    int descriptor;
    const char *name; // for messages
    bool use_colour;
    // If set, called before each write, on the writing thread. It may change the descriptor.
    void (*before_write)(struct output *output);
};

static inline struct output output_to(struct context *context, int descriptor, const char *name)
{
    return (struct output){.buffer = text_empty(context), .descriptor = descriptor, .name = name};
}

// Frees the buffer without writing it.
void output_deinit(struct output *output);

// These write nothing, and return false, once the context has failed.
MUST_CHECK bool output_flush(struct output *output);
// Writes the buffer and then `bytes`.
MUST_CHECK bool output_write(struct output *output, const void *bytes, size_t size);

MUST_CHECK static inline bool output_flush_if_full(struct output *output)
{
    return output->buffer.length < 48 * KIB || output_flush(output);
}
