// Writes a gzip stream, with zlib's memory charged to the budget.
#pragma once

#include "base/output.h"

struct gzip_writer;

// Null if the context failed.
struct gzip_writer *gzip_writer_create(struct output *output);
// Accepts null.
void gzip_writer_destroy(struct gzip_writer *writer);

// Compresses and empties `text`. A failure is left in the context.
void gzip_writer_take(struct gzip_writer *writer, struct text *text, bool is_last);
