#include "base/workers.h"

#include "base/context.h"

#include <signal.h>

#define MOST_WORKERS 64U
// A worker is worth having only if it can have this much, for its stack and its batches.
#define MEMORY_PER_WORKER (5 * MIB)

static void *run_task(void *argument)
{
    struct task *task = argument;
    task->function(task->argument);
    return NULL;
}

bool task_start(struct context *context, struct task *task, void (*function)(void *),
                void *argument)
{
    *task = (struct task){.function = function, .argument = argument};
    if (!budget_try_charge(context, WORKER_STACK_SIZE))
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE + STACK_OVERHEAD);
    sigset_t all;
    if (context->options.blocks_signals && sigfillset(&all) == 0)
        pthread_attr_setsigmask_np(&attributes, &all);
    task->is_running = pthread_create(&task->thread, &attributes, run_task, task) == 0;
    pthread_attr_destroy(&attributes);
    if (!task->is_running)
        budget_refund(context, WORKER_STACK_SIZE);
    return task->is_running;
}

void task_finish(struct context *context, struct task *task)
{
    if (!task->is_running)
        return;
    pthread_join(task->thread, NULL);
    budget_refund(context, WORKER_STACK_SIZE);
    task->is_running = false;
}

unsigned workers_allowed(const struct context *context)
{
    size_t affordable = CLAMP(context->budget.limit / MEMORY_PER_WORKER, 1, MOST_WORKERS);
    return MIN(context->options.jobs, (unsigned)affordable);
}

void workers_run(struct context *context, size_t count, void (*function)(void *), void *argument)
{
    struct task tasks[MOST_WORKERS];
    size_t started = 0;
    count = MIN(count, workers_allowed(context));
    while (started + 1 < count && task_start(context, &tasks[started], function, argument))
        started++;
    function(argument);
    while (started)
        task_finish(context, &tasks[--started]);
}
