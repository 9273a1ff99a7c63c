#include "tui/shelf.h"

#define READ_AHEAD (8 * KIB)

bool shelf_reset(struct shelf *shelf, struct context *context)
{
    shelf_free(shelf);
    shelf->items = spool_create(context, SPOOL_PREFER_MEMORY);
    shelf->offsets = spool_create(context, SPOOL_PREFER_MEMORY);
    if (!shelf->items || !shelf->offsets)
        return false;
    shelf->item_window = window_over(spool_region(shelf->items), READ_AHEAD, false);
    shelf->offset_window = window_over(spool_region(shelf->offsets), READ_AHEAD, false);
    return spool_append(shelf->offsets, &(u64){0}, sizeof(u64));
}

void shelf_free(struct shelf *shelf)
{
    if (shelf->item_window.buffer)
        window_release(&shelf->item_window);
    if (shelf->offset_window.buffer)
        window_release(&shelf->offset_window);
    spool_destroy(shelf->items);
    spool_destroy(shelf->offsets);
    *shelf = (struct shelf){0};
}

bool shelf_add(struct shelf *shelf, const void *item, size_t size)
{
    const struct source *source = spool_source(shelf->items);
    size_t padding = round_up(size, 8) - size;
    if (context_failed(source->context) || !spool_append(shelf->items, item, size) ||
        (padding && !spool_append(shelf->items, &(u64){0}, padding)) ||
        !spool_append(shelf->offsets, &source->size, sizeof(u64)))
        return false;
    shelf->count++;
    return true;
}

const void *shelf_get(struct shelf *shelf, u64 index)
{
    if (index >= shelf->count)
        return NULL;
    shelf->item_window.region = spool_region(shelf->items);
    shelf->offset_window.region = spool_region(shelf->offsets);
    struct cursor offsets = window_at(&shelf->offset_window, index * sizeof(u64), 2 * sizeof(u64));
    u64 start = cursor_u64(&offsets), size = cursor_u64(&offsets) - start;
    struct cursor item = window_at(&shelf->item_window, start, size);
    return size ? cursor_bytes(&item, size) : NULL;
}
