// Samples counted by their frames, before anything has a name. Part of profile.c.
#pragma once

#include "analysis/profile.h"
#include "base/hash.h"

#include <regex.h>

// Marks a sample's own frame, in `mode`. Its place is chosen by other rules than a chain's.
#define IP_FRAME 0x100

struct raw_stack {
    struct fingerprint fingerprint;
    struct sums sums;
    struct circumstances circumstances; // `comm` is NO_ID while the thread has no name
    u32 first, count;                   // in `frame_ids`: the ip, then the chain from the inside
};

// The zeroed value is empty.
struct raw_stacks {
    VEC(struct raw_stack) stacks;
    struct id_table stack_index;
    frame_vec frames;
    struct id_table frame_index;
    VEC(u32) frame_ids;
};

// Null if it is new.
static inline struct raw_stack *raw_stacks_find(const struct raw_stacks *raw,
                                                struct fingerprint fingerprint)
{
    id_table_for_each_match (id, &raw->stack_index, fingerprint.low) {
        struct raw_stack *stack = &raw->stacks.items[id];
        if (stack->fingerprint.low == fingerprint.low &&
            stack->fingerprint.high == fingerprint.high)
            return stack;
    }
    return NULL;
}

// Null if the context failed.
struct raw_stack *raw_stacks_add(struct context *context, struct raw_stacks *raw,
                                 struct fingerprint fingerprint, const struct frame *frames,
                                 size_t count);

// What the table holds, and what naming its frames will take.
size_t raw_stacks_size(const struct raw_stacks *raw);

void raw_stacks_free(struct context *context, struct raw_stacks *raw);

struct drain {
    struct profile *profile;
    const struct profile_options *options;
    const struct naming_options *naming;
    const regex_t *parent; // null unless parents are wanted
    enum lookup_pattern pattern;
    bool may_start_threads;
};

// Names the frames, adds the stacks to the profile, and empties the table.
MUST_CHECK bool raw_stacks_drain(struct raw_stacks *raw, const struct drain *drain);
