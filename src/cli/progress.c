#include "cli/progress.h"

#include "base/clock.h"
#include "base/file.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_DRAW_MS 500
#define REDRAW_MS 100
#define WIDEST_BAR 40
#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress, bool is_enabled)
{
    *progress =
        (struct progress){.is_enabled = is_enabled, .next_draw_ms = now_ms() + FIRST_DRAW_MS};
    pthread_mutex_init(&progress->lock, NULL);
}

void progress_deinit(struct progress *progress)
{
    pthread_mutex_destroy(&progress->lock);
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

// A line that wrapped could not be erased.
static int terminal_width(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static void draw(struct progress *progress, u64 done, u64 total)
{
    char bar[WIDEST_BAR], percent[16] = "", line[WIDEST_BAR + 32];
    int room = terminal_width() - (int)sizeof "[] 100%", width = CLAMP(room, 1, WIDEST_BAR);
    memset(bar, ' ', sizeof bar);
    if (total) {
        double fraction = (double)MIN(done, total) / (double)total;
        memset(bar, '=', (size_t)(fraction * width));
        snprintf(percent, sizeof percent, " %3d%%", (int)(fraction * 100));
    } else {
        bar[progress->draw_count++ % (unsigned)width] = '=';
    }
    int length = snprintf(line, sizeof line, ERASE_LINE "[%.*s]%s", width, bar, percent);
    write_fully(STDERR_FILENO, line, (size_t)length);
    progress->is_drawn = true;
}

void progress_update(void *argument, u64 done, u64 total)
{
    struct progress *progress = argument;
    progress->done = done;
    progress->total = total;
    if (!progress->is_enabled || now_ms() < progress->next_draw_ms)
        return;
    progress->next_draw_ms = now_ms() + REDRAW_MS;
    pthread_mutex_lock(&progress->lock);
    if (progress->is_enabled && !is_in_background())
        draw(progress, done, total);
    pthread_mutex_unlock(&progress->lock);
}

void progress_download(void *argument, const char *name, u64 done, u64 total)
{
    struct progress *progress = argument;
    if (!progress->is_enabled || now_ms() < progress->next_draw_ms)
        return;
    progress->next_draw_ms = now_ms() + REDRAW_MS;
    char line[128];
    int length = snprintf(line, sizeof line, "fetching %.24s: %.1f", name, (double)done / MIB);
    length += snprintf(line + length, sizeof line - (size_t)length, total ? " of %.1f MiB" : " MiB",
                       (double)total / MIB);
    pthread_mutex_lock(&progress->lock);
    if (progress->is_enabled && !is_in_background()) {
        write_fully(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
        write_fully(STDERR_FILENO, line, (size_t)MIN(length, terminal_width() - 1));
        progress->is_drawn = true;
    }
    pthread_mutex_unlock(&progress->lock);
}

void progress_stop(struct progress *progress)
{
    if (!progress->is_enabled)
        return;
    pthread_mutex_lock(&progress->lock);
    if (progress->is_drawn)
        write_fully(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    progress->is_enabled = progress->is_drawn = false;
    pthread_mutex_unlock(&progress->lock);
}
