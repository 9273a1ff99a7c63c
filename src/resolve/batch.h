// A stretch of the recording's samples, with all that a worker needs to process them while the
// machine moves on.
#pragma once

#include "base/arena.h"
#include "base/source.h"
#include "machine/threads.h"
#include "perfdata/sample.h"

struct machine;

// A thread as it was at one moment. The address spaces do not change.
struct task_view {
    struct maps *maps, *maps_before_exec, *kernel_maps;
    struct jit_view jit;
    struct namespace_id cgroup_namespace;
    const char *name;
    u32 name_length;
    s32 pid, tid;
    bool is_named;
    bool is_guest;
    bool is_hidden;        // its machine was not asked for: its samples count only towards totals
    s32 machine_pid;       // of the guest, if the thread was recorded inside it; else 0
    struct machine *owner; // of the maps; for the sequencer
    // Null unless the sequencer was told to keep such threads. Only its address may
    // be used until the pipeline has ended.
    const struct thread *thread;
};

// A sample, or another record that the consumer asked for.
struct batch_item {
    const struct event *layout; // the record's event
    const struct event *event;  // the one that it counts for; they differ under leader sampling
    u64 period;                 // of that event, if the record has counters
    u64 sample_number;
    u32 offset, size, type; // of the record
    u32 view;
    // The user part of the call chain, if it came separately. For an LBR call stack, the callers
    // that were stitched on.
    u32 deferred_offset, deferred_size;
    u32 left_behind; // an index in the batch's, plus one; 0 if the record is whole
    u16 misc;
    u16 vcpu; // if the view has a `machine_pid`
};

struct batch {
    u64 number;
    bool swap;
    struct text bytes;
    VEC(struct batch_item) items;
    VEC(struct task_view) views;
    VEC(struct region) left_behind; // the extras of samples: see reader_leave_dumps()
    struct arena names;
};

// Moves the batch, less its samples' extras and deferred chains. `from` is left empty, and keeps
// its buffer. False, with nothing moved, if it has no items or the context failed.
MUST_CHECK bool batch_move_trimmed(struct batch *from, struct batch *to);

// The memory that it holds.
size_t batch_size(const struct batch *batch);

static inline struct record batch_record(const struct batch *batch, const struct batch_item *item)
{
    return (struct record){.bytes = (const u8 *)batch->bytes.bytes + item->offset,
                           .type = item->type,
                           .size = item->size,
                           .misc = item->misc,
                           .swap = batch->swap,
                           .event = item->layout};
}

// False if the sample is malformed.
MUST_CHECK static ALWAYS_INLINE bool
batch_sample(const struct batch *batch, const struct batch_item *item, struct sample *sample)
{
    struct record record = batch_record(batch, item);
    bool is_whole = sample_parse(&record, sample);
    if (event_samples(item->layout, SAMPLE_READ))
        sample->period = item->period;
    return is_whole;
}

static inline struct cursor batch_deferred_chain(const struct batch *batch,
                                                 const struct batch_item *item)
{
    return cursor_over(batch->bytes.bytes + item->deferred_offset, item->deferred_size,
                       batch->swap);
}
