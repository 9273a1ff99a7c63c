// Threads, with their stacks charged to the budget. When one cannot be started, the work is done
// by fewer.
#pragma once

#include "base/basics.h"

#include <pthread.h>

struct context;

// Code that may run on a worker must fit its deepest recursion in this much stack.
#define WORKER_STACK_SIZE (512 * KIB)

// To add to the size of any thread's stack: ThreadSanitizer keeps its own state there.
#ifdef __SANITIZE_THREAD__
#define STACK_OVERHEAD (2 * MIB)
#else
#define STACK_OVERHEAD 0
#endif

// A function running on a thread of its own. The zeroed value is not running.
struct task {
    pthread_t thread;
    void (*function)(void *);
    void *argument;
    bool is_running;
};

// Returns false if no thread could be started; then the function has not been called.
MUST_CHECK bool task_start(struct context *context, struct task *task, void (*function)(void *),
                           void *argument);
// Waits for the task, if it is running.
void task_finish(struct context *context, struct task *task);

// How many threads the options and the memory limit allow, the caller's included.
unsigned workers_allowed(const struct context *context);

// Calls `function` on at least one and at most `count` threads, the caller's included, and waits
// for all of them. The calls share the work among themselves.
void workers_run(struct context *context, size_t count, void (*function)(void *), void *argument);
