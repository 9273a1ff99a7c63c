// A progress bar on standard error, drawn once the work has taken half a second.
#pragma once

#include "base/basics.h"

#include <pthread.h>
#include <stdatomic.h>

struct progress {
    pthread_mutex_t lock; // the thread that writes the output may stop the bar as another draws it
    _Atomic bool is_enabled;
    bool is_drawn;
    u64 done, total; // as last told, whether or not the bar is shown
    _Atomic u64 next_draw_ms;
    unsigned draw_count;
};

void progress_init(struct progress *progress, bool is_enabled);
void progress_deinit(struct progress *progress);

// `argument` is the struct progress, and `total` is 0 if unknown. Cheap enough to call often, from
// one thread at a time.
void progress_update(void *argument, u64 done, u64 total);

// Shows instead how much of a file has been fetched. Any thread may call it.
void progress_download(void *argument, const char *name, u64 done, u64 total);

// Erases the bar for good. Any thread may call it.
void progress_stop(struct progress *progress);
