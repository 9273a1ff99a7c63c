// Writes a protocol buffer, compressed with gzip.
#pragma once

#include "base/output.h"

// These append a field to a message. A number that is 0 is left out, which means the same.
void protobuf_add_number(struct text *message, u32 field, u64 number);
void protobuf_add_bytes(struct text *message, u32 field, const void *bytes, size_t size);
// `part` is a message or packed numbers. It is emptied.
void protobuf_add_part(struct text *message, u32 field, struct text *part);

struct gzip_writer;

// Null if the context failed.
struct gzip_writer *gzip_writer_create(struct output *output);
// Accepts null.
void gzip_writer_destroy(struct gzip_writer *writer);

// Compresses and empties `text`. A failure is left in the context.
void gzip_writer_take(struct gzip_writer *writer, struct text *text, bool is_last);
