// Memory for things that die together. What it hands out never moves. The zeroed value is an empty
// arena; set `kind` to label its memory.
#pragma once

#include "base/budget.h"

struct arena_chunk;

struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
    size_t size; // of all chunks
    enum memory_kind kind;
};

// Aligned to 8 and not zeroed. Null if the context failed.
MUST_CHECK void *arena_alloc(struct context *context, struct arena *arena, size_t size);

// A NUL-terminated copy of `length` bytes.
MUST_CHECK char *arena_copy_text(struct context *context, struct arena *arena, const char *text,
                                 size_t length);

// Frees everything. The arena stays usable.
void arena_free(struct context *context, struct arena *arena);
