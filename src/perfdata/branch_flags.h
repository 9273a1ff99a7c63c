// The last word of an entry in a sample's branch stack.
#pragma once

#include "base/cursor.h"

#define EXTENDED_BRANCH_KIND 15

struct branch_flags {
    bool is_mispredicted, is_predicted, is_in_transaction, is_abort;
    u16 cycles;
    u8 kind;
    u8 extended_kind; // 0 unless `kind` is EXTENDED_BRANCH_KIND
    u8 speculation;
};

// A big-endian recorder allocates the flags from the top of their word.
static inline unsigned branch_flag(u64 word, bool is_big_endian, unsigned first, unsigned width)
{
    return (unsigned)(word >> (is_big_endian ? 64 - first - width : first)) & ((1U << width) - 1);
}

static inline struct branch_flags branch_flags_read(struct cursor *entry)
{
    bool big = entry->swap != HOST_IS_BIG_ENDIAN;
    u64 word = cursor_u64(entry);
    u8 kind = (u8)branch_flag(word, big, 20, 4);
    return (struct branch_flags){
        .is_mispredicted = branch_flag(word, big, 0, 1),
        .is_predicted = branch_flag(word, big, 1, 1),
        .is_in_transaction = branch_flag(word, big, 2, 1),
        .is_abort = branch_flag(word, big, 3, 1),
        .cycles = (u16)branch_flag(word, big, 4, 16),
        .kind = kind,
        .extended_kind = kind == EXTENDED_BRANCH_KIND ? (u8)branch_flag(word, big, 26, 4) : 0,
        .speculation = (u8)branch_flag(word, big, 24, 2),
    };
}
