// Runs a consumer over a recording's samples, on several threads.
//
// Each worker in turn has the sequencer fill its batch, processes the batch alongside the others,
// and delivers the result when every earlier batch has been delivered. No worker waits for memory
// or for a later batch, so the pipeline cannot deadlock, and one worker is enough.
#pragma once

#include "resolve/filter.h"
#include "resolve/frames.h"
#include "resolve/naming.h"
#include "resolve/sequencer.h"

// What every analysis of a recording is told.
struct analysis_options {
    struct search_options search;
    struct filter_options filter;
    struct walk_options walk;
    struct naming_options naming;
    bool ignores_traces;
    // May be null. It is called from one thread at a time; `total` is 0 if unknown.
    void (*progress)(void *argument, u64 done, u64 total);
    void *progress_argument;
};

struct pipeline;

struct worker {
    struct pipeline *pipeline;
    unsigned index; // below workers_allowed()
    struct batch batch;
    struct walker walker;
    void *resumed; // what was given to worker_postpone() with this batch, or null
};

struct consumer {
    struct sequencer_options sequencing;
    // Handles the worker's batch. What it does after worker_take_turn() is done in batch order, by
    // one thread at a time.
    void (*process)(void *argument, struct worker *worker);
    // May be null. Each worker calls it on finding that there are no more batches.
    void (*run_out)(void *argument);
    void *argument;
};

// Waits until every earlier batch is done with. It may be called again. False if the context
// failed.
MUST_CHECK bool worker_take_turn(struct worker *worker);
bool worker_has_turn(const struct worker *worker);
// Lets the next batch have its turn before `process` returns.
void worker_end_turn(struct worker *worker);

// The recording's ELF e_machine. A killed recorder does not say, so then it is this machine's.
u16 pipeline_machine_of(const struct recording *recording);

// Opens the kernel's symbols if one of the frames is in it, unless a worker already has. That can
// take as long as all the rest. A consumer that can wait for the names uses a kernel_opener
// instead.
void worker_open_kernel_for(struct worker *worker, const frame_vec *frames);

// Unwinding, and naming user code, can go ahead while another worker opens the kernel. Where that
// is worth it, this sets the batch aside with `work`, which holds `size` bytes, and returns true.
// `process` must then return. It gets both again later, even if the context has failed, but the
// samples have lost their extras and deferred chains.
bool worker_may_postpone(const struct worker *worker);
MUST_CHECK bool worker_postpone(struct worker *worker, void *work, size_t size);

// `totals` may be null.
MUST_CHECK bool pipeline_run(struct recording *recording, struct machine *machine,
                             const struct analysis_options *options,
                             const struct consumer *consumer, struct sequencer_totals *totals);

// The steps of pipeline_run(), for a caller that orders the batches itself, by their numbers.
struct pipeline *pipeline_create(struct recording *recording, struct machine *machine,
                                 const struct analysis_options *options,
                                 struct sequencer_options sequencing);
struct worker pipeline_join(struct pipeline *pipeline);
// False at the end, or if the context failed.
bool worker_next_batch(struct worker *worker);
void worker_leave(struct worker *worker);
// Warns of what was skipped, lost or cut. Every worker must have left, as for pipeline_destroy().
MUST_CHECK bool pipeline_finish(struct pipeline *pipeline, struct sequencer_totals *totals);
// Accepts null.
void pipeline_destroy(struct pipeline *pipeline);
