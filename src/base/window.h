// A buffer that slides over a region, so that small reads near each other cost one system call.
// A window belongs to one thread.
#pragma once

#include "base/cursor.h"
#include "base/source.h"
#include "base/text.h"

struct window {
    struct region region;
    size_t read_ahead; // how much to read when the window moves
    bool swap;         // passed on to cursors
    u8 *buffer;
    size_t capacity, filled;
    u64 offset; // of buffer[0] within the region
};

// Allocates nothing until the first read.
static inline struct window window_over(struct region region, size_t read_ahead, bool swap)
{
    return (struct window){.region = region, .read_ahead = read_ahead, .swap = swap};
}

// Frees the buffer. The window stays usable.
void window_release(struct window *window);

struct cursor window_move(struct window *window, u64 offset, size_t size);

// A cursor from `offset` to the end of what is buffered: at least `size` bytes, unless the region
// ends first. It is empty if the context failed. It is valid until the window is next used.
static inline struct cursor window_at(struct window *window, u64 offset, size_t size)
{
    u64 within = offset - window->offset;
    if (LIKELY(within < window->filled && size <= window->filled - within))
        return cursor_over(window->buffer + within, window->filled - within, window->swap);
    return window_move(window, offset, size);
}

// A cursor over whatever is buffered from `offset` on, which may be nothing.
static inline struct cursor window_held_at(const struct window *window, u64 offset)
{
    return cursor_ahead(cursor_over(window->buffer, window->filled, window->swap),
                        offset - window->offset);
}

// Appends the NUL-terminated string at `offset`, up to `most` bytes of it. The end of the region
// ends a string too.
void window_append_string(struct window *window, u64 offset, size_t most, struct text *text);
