// Streaming zstd compression, with the library's memory charged to the budget.
#pragma once

#include "base/text.h"

#define HIGHEST_COMPRESSION_LEVEL 22

struct compressor;

enum compress_mode {
    COMPRESS_CONTINUE,
    COMPRESS_FLUSH, // what has been appended then expands to all that was given
    COMPRESS_END,
};

// Null if the context failed.
struct compressor *compressor_create(struct context *context, unsigned level);
// Accepts null.
void compressor_destroy(struct compressor *compressor);

// Takes all the bytes, and appends to `packed` what is ready.
MUST_CHECK bool compressor_run(struct compressor *compressor, const void *bytes, size_t size,
                               enum compress_mode mode, struct text *packed);
