// Shows how a long job is going, once it has taken long enough to be noticed.
#pragma once

#include "tui/screen.h"

struct activity {
    struct screen *screen;
    pthread_mutex_t lock; // a download reports from any thread
    char label[256];
    bool is_alone; // there is no pane behind it
    u64 next_draw_ms;
};

void activity_begin(struct activity *activity, bool is_alone, const char *format, ...)
    PRINTF_LIKE(3, 4);

// `argument` is the activity, and `total` is 0 if unknown. While it is alone on the screen, the
// key q abandons the job, and the browser, by failing the context.
void activity_update(void *argument, u64 done, u64 total);
void activity_download(void *argument, const char *name, u64 done, u64 total);
