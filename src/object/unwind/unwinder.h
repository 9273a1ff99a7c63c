// One thread's caches. A program has many addresses but few distinct rules, so an address maps to
// the place of its rule in a pool where each is stored once.
#pragma once

#include "base/hash.h"
#include "object/unwind/table.h"

#define BUCKET_WAYS 5

// What is asked about a file offset.
enum question {
    ASK_RULE = 1,
    ASK_RETURN_RULE,
    ASK_FOLLOWS_CALL,
};

// The size of a cache line, with the newest answer first.
struct bucket {
    u32 offsets[BUCKET_WAYS], tables[BUCKET_WAYS];
    u32 answers[BUCKET_WAYS]; // the question is in the low two bits
    u32 unused;
};

// Whether a caller hides between two file offsets of one table.
struct verdict {
    u64 leaf, next;
    u64 caller; // 0 if none is proved
    u32 table;
    bool is_inexact;
};

struct unwinder {
    struct context *context;
    struct cfi_reader reader;
    void *bucket_memory;
    struct bucket *buckets;
    u8 *pool;
    u32 *distinct; // a hash table of places in the pool, plus one
    struct verdict *verdicts;
    u32 bucket_count, most_buckets, answer_count;
    u32 pool_size, pool_used, distinct_count, verdict_count;
};

// Maps a hash evenly onto [0, count).
static inline u32 slot_for(u32 hash, u32 count)
{
    return (u32)((u64)hash * count >> 32);
}

u32 unwinder_work_out(struct unwinder *unwinder, struct unwind_table *table, u64 offset,
                      enum question question);

static inline struct bucket *unwinder_bucket(const struct unwinder *unwinder, u32 table, u64 offset)
{
    // One multiplication: each step of a walk waits for this.
    u64 hash = (offset + ((u64)table << 32)) * 0x9e3779b97f4a7c15ULL;
    return &unwinder->buckets[slot_for((u32)(hash >> 32), unwinder->bucket_count)];
}

static ALWAYS_INLINE u32 unwinder_ask(struct unwinder *unwinder, struct unwind_table *table,
                                      u64 offset, enum question question)
{
    const struct bucket *bucket = unwinder_bucket(unwinder, table->id, offset);
    // Which way matches cannot be predicted, so this does not branch.
    u32 found = 0;
#pragma GCC unroll 5
    for (unsigned way = 0; way < BUCKET_WAYS; way++) {
        u64 difference = (bucket->offsets[way] ^ offset) | (bucket->tables[way] ^ table->id) |
                         ((bucket->answers[way] & 3) ^ question);
        found |= bucket->answers[way] & -(u32)!difference;
    }
    return LIKELY(found) ? found >> 2 : unwinder_work_out(unwinder, table, offset, question);
}

// As table_compile(). The rule is valid until the next one is asked for.
static ALWAYS_INLINE const struct rule *
unwinder_rule(struct unwinder *unwinder, struct unwind_table *table, u64 offset, bool is_return)
{
    u32 place = unwinder_ask(unwinder, table, offset, is_return ? ASK_RETURN_RULE : ASK_RULE);
    return (const struct rule *)(unwinder->pool + place);
}

// Whether the code could have left this offset as a return address.
static inline bool unwinder_follows_call(struct unwinder *unwinder, struct unwind_table *table,
                                         u64 offset)
{
    return unwinder_ask(unwinder, table, offset, ASK_FOLLOWS_CALL);
}
