// Finding the frame description for an address: by the linker's search table if there is one, else
// by an index of our own, else, if that does not fit in memory, by reading the whole section.
#pragma once

#include "base/cache.h"
#include "object/unwind/cfi.h"

struct elf;

enum fde_search {
    FDE_FOUND,
    FDE_MISSING,
    FDE_DAMAGED,
};

// Any thread may search it. The zeroed value is empty.
struct fde_index {
    struct cfi_section section;
    const struct elf *elf;
    u64 base; // what the starts in the search table or the index are relative to
    // The search table of .eh_frame_hdr, in pages. Each page's first start is kept once it is read.
    struct span table;
    u32 page_entries, page_count;
    _Atomic s32 *page_starts;
    struct cached own;
};

// `key` and `key + 1` become the keys of spans.
void fde_index_open_eh_frame(struct fde_index *index, struct elf *elf, struct blocks *blocks,
                             u64 key);
void fde_index_open_debug_frame(struct fde_index *index, struct elf *elf, u64 key);
void fde_index_close(struct fde_index *index, struct context *context);

enum fde_search fde_index_find(struct fde_index *index, struct cfi_reader *reader, u64 address,
                               struct fde *fde);
