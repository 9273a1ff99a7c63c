#include "analysis/raw_stacks.h"

// A query, its addresses and answers, and the packed place.
#define NAMING_BYTES_PER_FRAME 96

static u32 hash_frame(const struct frame *frame)
{
    return hash_pair(frame->address ^ frame->offset << 20,
                     (uintptr_t)frame->binary + frame->is_return);
}

static u32 add_frame(struct context *context, struct raw_stacks *raw, const struct frame *frame,
                     u32 hash)
{
    id_table_for_each_match (id, &raw->frame_index, hash)
        if (memcmp(&raw->frames.items[id], frame, sizeof *frame) == 0)
            return id;
    u32 id = (u32)raw->frames.count;
    if (!vec_push(context, &raw->frames, *frame) ||
        !id_table_add(context, &raw->frame_index, hash, id))
        return NO_ID;
    if (frame->binary)
        binary_keep(frame->binary);
    return id;
}

struct raw_stack *raw_stacks_add(struct context *context, struct raw_stacks *raw,
                                 struct fingerprint fingerprint, const struct frame *frames,
                                 size_t count)
{
    raw->stacks.kind = raw->stack_index.kind = raw->frames.kind = raw->frame_index.kind =
        raw->frame_ids.kind = MEMORY_TABLES;
    struct raw_stack stack = {
        .fingerprint = fingerprint, .first = (u32)raw->frame_ids.count, .count = (u32)count};
    if (!vec_reserve(context, &raw->frame_ids, count))
        return NULL;
    // Going over the frames three times lets their cache misses overlap.
    u32 *ids = raw->frame_ids.items + raw->frame_ids.count;
    for (size_t i = 0; i < count; i++)
        id_table_prefetch(&raw->frame_index, ids[i] = hash_frame(&frames[i]));
    for (size_t i = 0; i < count; i++) {
        u32 at = ids[i], likely = id_table_next(&raw->frame_index, ids[i], &at);
        if (likely != NO_ID)
            __builtin_prefetch(&raw->frames.items[likely]);
    }
    for (size_t i = 0; i < count; i++)
        if ((ids[i] = add_frame(context, raw, &frames[i], ids[i])) == NO_ID)
            return NULL;
    raw->frame_ids.count += count;
    if (!vec_push(context, &raw->stacks, stack) ||
        !id_table_add(context, &raw->stack_index, (u32)fingerprint.low, (u32)raw->stacks.count - 1))
        return NULL;
    return vec_last(&raw->stacks);
}

size_t raw_stacks_size(const struct raw_stacks *raw)
{
    return vec_bytes(&raw->stacks) + id_table_bytes(&raw->stack_index) + vec_bytes(&raw->frames) +
           vec_bytes(&raw->frame_ids) + raw->frames.count * NAMING_BYTES_PER_FRAME;
}

void raw_stacks_free(struct context *context, struct raw_stacks *raw)
{
    vec_free(context, &raw->stacks);
    id_table_free(context, &raw->stack_index);
    vec_free(context, &raw->frames);
    id_table_free(context, &raw->frame_index);
    vec_free(context, &raw->frame_ids);
}
