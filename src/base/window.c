#include "base/window.h"

#include "base/context.h"

void window_release(struct window *window)
{
    if (window->buffer)
        mem_free(window->region.source->context, window->buffer);
    window->buffer = NULL;
    window->capacity = window->filled = 0;
}

struct cursor window_move(struct window *window, u64 offset, size_t size)
{
    struct cursor nothing = cursor_over(NULL, 0, window->swap);
    if (offset >= window->region.size)
        return nothing;
    u64 left = window->region.size - offset, within = offset - window->offset;
    if (within < window->filled && window->filled - within == left)
        return cursor_over(window->buffer + within, left, window->swap);

    size_t wanted = MIN(left, MAX(size, window->read_ahead));
    if (wanted > window->capacity) {
        window_release(window);
        window->buffer = mem_resize(window->region.source->context, MEMORY_INPUT, NULL, wanted);
        if (!window->buffer)
            return nothing;
        window->capacity = wanted;
    }
    window->offset = offset;
    window->filled = region_read(window->region, window->buffer, wanted, offset) ? wanted : 0;
    return cursor_over(window->buffer, window->filled, window->swap);
}

void window_append_string(struct window *window, u64 offset, size_t most, struct text *text)
{
    while (most) {
        struct cursor cursor = window_at(window, offset, 1);
        size_t size = MIN(cursor_left(&cursor), most);
        size_t length = size ? strnlen((const char *)cursor.at, size) : 0;
        text_append(text, cursor.at, length);
        if (length < size || !size)
            return;
        offset += length;
        most -= length;
    }
}
