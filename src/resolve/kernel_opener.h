// Opens the kernel's symbols on a thread that may outlast the pipeline. Reading /proc/kallsyms can
// take longer than reading the recording, and other binaries can be named meanwhile.
#pragma once

#include "base/workers.h"
#include "machine/locator.h"

struct kernel_opener {
    struct context *context;
    struct locator *locator;
    struct binary *kernel;
    struct task task;
    atomic_bool is_claimed;
    pthread_mutex_t lock;
    pthread_cond_t released;
    bool is_released;
};

static inline struct kernel_opener kernel_opener_for(struct context *context)
{
    return (struct kernel_opener){.context = context,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .released = PTHREAD_COND_INITIALIZER};
}

// Only the first call does anything. That caller gives up its core: it sleeps until the kernel is
// open, or until kernel_opener_release().
void kernel_opener_start(struct kernel_opener *opener, struct locator *locator,
                         struct binary *kernel);
void kernel_opener_release(struct kernel_opener *opener);

// Waits for the thread, if there is one.
void kernel_opener_finish(struct kernel_opener *opener);
