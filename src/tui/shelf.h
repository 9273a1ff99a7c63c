// A list of items of any size, which may be larger than memory. Reading one costs the same however
// many there are. The zeroed value needs shelf_reset().
#pragma once

#include "base/context.h"
#include "base/window.h"

struct shelf {
    struct spool *items, *offsets;
    struct window item_window, offset_window;
    u64 count;
};

// Makes it empty.
MUST_CHECK bool shelf_reset(struct shelf *shelf, struct context *context);
// Accepts a zeroed shelf.
void shelf_free(struct shelf *shelf);

// False if the context has failed, so a caller that goes on regardless loses nothing.
bool shelf_add(struct shelf *shelf, const void *item, size_t size);

// Aligned to 8, and valid until the next call. Null past the end, or if the context failed.
const void *shelf_get(struct shelf *shelf, u64 index);
