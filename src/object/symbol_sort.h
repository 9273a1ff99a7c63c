// Sorts the items of a symbol index with next to no extra memory.
#pragma once

#include "object/symbol_table.h"

struct index_item {
    u32 start; // the low half
    u32 size;
    symbol_tag tag;
};

// Orders by start; ties end up in any order. It cannot fail.
void sort_index_items(struct context *context, struct index_item *items, size_t count);
