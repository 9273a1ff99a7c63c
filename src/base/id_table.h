// A hash table from hashes to 32-bit ids. The caller keeps the items, usually in an array that the
// ids index, and compares keys itself:
//
//     id_table_for_each_match (id, &table, hash)
//         if (items[id].key == key)
//             return &items[id];
//
// The zeroed value is empty; set `kind` to label its memory.
#pragma once

#include "base/budget.h"

#define NO_ID UINT32_MAX

struct id_slot {
    u32 hash;
    u32 id_plus_one; // 0 in an empty slot
};

struct id_table {
    struct id_slot *slots;
    u32 mask, count;
    enum memory_kind kind;
};

// The next id stored under `hash`, from slot `*at` on, or NO_ID.
static inline u32 id_table_next(const struct id_table *table, u32 hash, u32 *at)
{
    while (table->slots) {
        struct id_slot slot = table->slots[(*at)++ & table->mask];
        if (slot.hash == hash || !slot.id_plus_one)
            return slot.id_plus_one - 1;
    }
    return NO_ID;
}

#define id_table_for_each_match(id, table, hash)                                                   \
    for (u32 id##_at = (u32)(hash), id;                                                            \
         ((id) = id_table_next(table, (u32)(hash), &id##_at)) != NO_ID;)

static inline void id_table_prefetch(const struct id_table *table, u32 hash)
{
    if (table->slots)
        __builtin_prefetch(&table->slots[hash & table->mask]);
}

// Adds without looking for a duplicate.
MUST_CHECK bool id_table_add(struct context *context, struct id_table *table, u32 hash, u32 id);
// For these the id must be there.
void id_table_remove(struct id_table *table, u32 hash, u32 id);
void id_table_renumber(struct id_table *table, u32 hash, u32 id, u32 new_id);
// Empties the table but keeps its memory.
void id_table_clear(struct id_table *table);
// The table stays usable, and empty.
void id_table_free(struct context *context, struct id_table *table);

static inline size_t id_table_bytes(const struct id_table *table)
{
    return table->slots ? ((size_t)table->mask + 1) * sizeof *table->slots : 0;
}
