#include "resolve/pipeline.h"

#include "base/context.h"
#include "base/workers.h"
#include "perfdata/features.h"

#include <elf.h>

// Most waits are shorter than being put to sleep and woken takes.
#define SPINS_BEFORE_SLEEP 2000

#if defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#elif defined(__riscv)
#define HOST_MACHINE EM_RISCV
#elif defined(__arm__)
#define HOST_MACHINE EM_ARM
#else
#define HOST_MACHINE EM_X86_64
#endif

struct pipeline {
    struct context *context;
    const struct analysis_options *options;
    const struct consumer *consumer;
    struct locator *locator;
    u16 machine;

    atomic_uint worker_count;

    pthread_mutex_t sequencer_lock; // for the next two
    struct sequencer *sequencer;
    struct walk_totals walked;

    pthread_mutex_t turn_lock;
    pthread_cond_t turn_passed;
    _Atomic u64 turn; // the number of the batch that may deliver
};

// Yielding instead would hand a busy machine's core to another process for a whole time slice.
static void spin(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool worker_has_turn(const struct worker *worker)
{
    return worker->pipeline->turn == worker->batch.number;
}

bool worker_take_turn(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    for (unsigned i = 0; i < SPINS_BEFORE_SLEEP && pipeline->turn < worker->batch.number; i++)
        spin();
    if (pipeline->turn < worker->batch.number) {
        pthread_mutex_lock(&pipeline->turn_lock);
        while (pipeline->turn < worker->batch.number)
            pthread_cond_wait(&pipeline->turn_passed, &pipeline->turn_lock);
        pthread_mutex_unlock(&pipeline->turn_lock);
    }
    return !context_failed(pipeline->context);
}

void worker_end_turn(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    bool ignored = worker_take_turn(worker); // a failed batch passes its turn on like any other
    (void)ignored;
    if (pipeline->turn > worker->batch.number)
        return;
    pthread_mutex_lock(&pipeline->turn_lock);
    pipeline->turn++;
    pthread_cond_broadcast(&pipeline->turn_passed);
    pthread_mutex_unlock(&pipeline->turn_lock);
}

static void lock_sequencer(struct pipeline *pipeline)
{
    for (unsigned i = 0; i < SPINS_BEFORE_SLEEP; i++) {
        if (pthread_mutex_trylock(&pipeline->sequencer_lock) == 0)
            return;
        spin();
    }
    pthread_mutex_lock(&pipeline->sequencer_lock);
}

static bool next_batch(struct pipeline *pipeline, struct worker *worker)
{
    const struct analysis_options *options = pipeline->options;
    lock_sequencer(pipeline);
    bool has_batch = sequencer_fill(pipeline->sequencer, &worker->batch);
    if (options->progress) {
        u64 done, total;
        sequencer_progress(pipeline->sequencer, &done, &total);
        options->progress(options->progress_argument, done, total);
    }
    pthread_mutex_unlock(&pipeline->sequencer_lock);
    return has_batch;
}

static void work(void *argument)
{
    struct pipeline *pipeline = argument;
    struct worker worker = {
        .pipeline = pipeline,
        .index = pipeline->worker_count++,
        .walker = {pipeline->context, pipeline->locator, pipeline->options->walk,
                   pipeline->machine},
    };
    while (next_batch(pipeline, &worker)) {
        walker_forget_maps(&worker.walker);
        pipeline->consumer->process(pipeline->consumer->argument, &worker);
        worker_end_turn(&worker);
    }
    walker_free(&worker.walker);
    lock_sequencer(pipeline);
    sequencer_free_batch(pipeline->sequencer, &worker.batch);
    walk_totals_add(&pipeline->walked, &worker.walker.totals);
    pthread_mutex_unlock(&pipeline->sequencer_lock);
}

bool pipeline_run(struct recording *recording, struct machine *machine,
                  const struct analysis_options *options, const struct consumer *consumer,
                  struct sequencer_totals *totals)
{
    struct context *context = recording->context;
    struct sequencer_options sequencing = consumer->sequencing;
    sequencing.ignores_traces = options->ignores_traces;
    u16 recorded_machine = features_machine(recording);
    struct pipeline pipeline = {
        .context = context,
        .options = options,
        .consumer = consumer,
        .locator = machine->locator,
        // A killed recorder does not say. Tables of another architecture then simply do not apply.
        .machine = recorded_machine ? recorded_machine : HOST_MACHINE,
        .sequencer = sequencer_create(recording, machine, sequencing),
        .sequencer_lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
    };
    if (!pipeline.sequencer)
        return false;
    workers_run(context, SIZE_MAX, work, &pipeline);
    if (!context_failed(context)) {
        struct sequencer_totals seen =
            sequencer_finish(pipeline.sequencer, pipeline.walked.malformed_samples);
        if (!sequencing.judges_quality)
            walk_totals_warn(context, recording->name, &pipeline.walked);
        if (totals)
            *totals = seen;
    }
    sequencer_destroy(pipeline.sequencer);
    return !context_failed(context);
}
