// Bytes that can be read at any offset, wherever they are kept: a file or a spool.
#pragma once

#include "base/basics.h"

struct context;

struct source {
    // Reads a range that lies within `size`. On failure the context has failed.
    bool (*read)(struct source *source, void *buffer, size_t size, u64 offset);
    struct context *context;
    u64 size;
};

// A stretch of a source. The zeroed value is an empty region.
struct region {
    struct source *source;
    u64 offset, size;
};

static inline struct region region_of(struct source *source)
{
    return (struct region){.source = source, .size = source->size};
}

// The part of [offset, offset + size) that lies within `whole`.
static inline struct region region_slice(struct region whole, u64 offset, u64 size)
{
    offset = MIN(offset, whole.size);
    return (struct region){whole.source, whole.offset + offset, MIN(size, whole.size - offset)};
}

// False if the range lies outside the region, or if the context failed. Any thread may call it.
MUST_CHECK static inline bool region_read(struct region region, void *buffer, size_t size,
                                          u64 offset)
{
    return range_fits(offset, size, region.size) &&
           (size == 0 || region.source->read(region.source, buffer, size, region.offset + offset));
}
