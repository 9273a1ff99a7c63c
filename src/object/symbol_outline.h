// For each block of a table's records, the addresses that it spans. Linkers write most symbols in
// runs by address, so a pass can skip nearly every block, at well under a byte for each symbol.
// Where they are scattered it skips little, and a full index is the better way.
#pragma once

#include "object/symbol_table.h"

#define MOST_KEPT_ENTRIES 160
#define BLOCKS_PER_GROUP 16U

struct outline_block {
    u64 first_start, last_start; // the first is above the last if the block has no symbols
    u64 last_covered;            // by a sized symbol, or else `last_start`
};

struct symbol_outline {
    u32 block_shift, block_count;
    // A table's few scattered blocks, such as its globals and its PLT, would be read by every pass.
    // Their entries are kept here instead, and the blocks are marked as empty.
    u32 kept_count;
    struct symbol_entry kept[MOST_KEPT_ENTRIES];
    struct outline_block *groups; // each spans its blocks, so that they can be skipped together
    struct outline_block blocks[];
};

// Loads `symbols->outline`, if there is room. Passes use it for as long as it stays in the cache.
void symbol_outline_build(struct symbols *symbols, enum lookup_pattern pattern);
