// One thread's cache of small blocks of many files. Looking up a rule touches an index, a
// description and its common part, all far apart, which would thrash a sliding window.
#pragma once

#include "base/cursor.h"
#include "base/source.h"
#include "base/vec.h"

#define BLOCK_SIZE KIB

// A part of a file.
struct span {
    struct region region;
    u64 key;     // not zero, and unique to these bytes
    u64 address; // of its first byte, at link time
    bool swap, is_64_bit;
};

struct blocks {
    struct context *context;
    struct block_tag *tags;
    u8 *bytes;
    u32 count;
    u64 clock;
    VEC(u8) joined; // for a read that crosses blocks
};

MUST_CHECK bool blocks_init(struct blocks *blocks, struct context *context, size_t size);
void blocks_deinit(struct blocks *blocks);

// A cursor over `size` bytes, or fewer if the span ends first or the context failed. It is valid
// until the next read.
struct cursor blocks_read(struct blocks *blocks, const struct span *span, u64 offset, size_t size);
