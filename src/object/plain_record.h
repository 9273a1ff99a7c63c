// The record of a symbol table that we build ourselves, and whose symbols are all of one rank.
#pragma once

#include "object/symbol_table.h"

struct plain_record {
    u64 start;
    u32 size;
    u32 name; // whatever leads the table's format to it
};

static ALWAYS_INLINE struct plain_record plain_record_parse(struct cursor *records)
{
    struct plain_record record = {.start = cursor_u64(records)};
    record.size = cursor_u32(records);
    record.name = cursor_u32(records);
    return record;
}

// For a symbol_format's `decode`.
static inline size_t plain_records_decode(struct cursor records, u32 number, unsigned rank,
                                          struct symbol_entry *entries)
{
    size_t count = 0;
    while (cursor_left(&records)) {
        struct plain_record record = plain_record_parse(&records);
        entries[count++] =
            (struct symbol_entry){record.start, record.size, tag_of(number++, rank, false)};
    }
    return count;
}
