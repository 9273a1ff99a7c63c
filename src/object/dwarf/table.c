#include "object/dwarf/table.h"

#include "base/sort.h"

// A lookup holds a line table and a scope table at once, and others may be running.
#define TABLES_IN_CACHE 3

// Precedes each table.
struct table_header {
    const struct table_type *type;
    struct table_slot *slot; // null unless the table is in the cache
};

static void drop_table(struct context *context, void *value)
{
    struct table_header *header = value;
    header->type->clear(context, header + 1);
    mem_free(context, header);
}

static struct table_header *build_table(struct table_builder *builder,
                                        const struct table_request *request)
{
    size_t size = sizeof(struct table_header) + request->type->size;
    struct table_header *header = dwarf_table_resize(builder, NULL, 0, size);
    if (!header)
        return NULL;
    memset(header, 0, size);
    header->type = request->type;
    if (request->type->build(builder, header + 1, request->argument) &&
        !context_failed(builder->context))
        return header;
    drop_table(builder->context, header);
    if (!builder->gave_up)
        request->slot->is_damaged = true;
    return NULL;
}

static void *load_table(struct context *context, void *argument, size_t *size)
{
    const struct table_request *request = argument;
    struct table_builder builder = {context, .most = context->cache.capacity / TABLES_IN_CACHE};
    struct table_header *header = build_table(&builder, request);
    if (header)
        header->slot = request->slot;
    request->slot->is_too_large = builder.gave_up;
    *size = builder.size;
    return header;
}

static bool is_worth_caching(struct context *context, const struct table_request *request)
{
    return atomic_exchange(&request->slot->was_needed, true) && !request->slot->is_too_large &&
           cache_has_room(context, request->likely_size);
}

void *dwarf_table_acquire(struct context *context, struct table_request request)
{
    static const struct cached_type cached_table = {load_table, drop_table};
    struct table_slot *slot = request.slot;
    struct table_header *header = cache_pin_if_loaded(context, &slot->cached);
    if (!header && !slot->is_damaged && is_worth_caching(context, &request))
        header = cache_pin(context, &slot->cached, &cached_table, &request);
    if (!header && !slot->is_damaged) {
        struct table_builder builder = {context, request.asked, .most = SIZE_MAX};
        header = build_table(&builder, &request);
    }
    return header ? header + 1 : NULL;
}

void dwarf_table_release(struct context *context, void *table)
{
    if (!table)
        return;
    struct table_header *header = (struct table_header *)table - 1;
    if (header->slot)
        cache_unpin(context, &header->slot->cached);
    else
        drop_table(context, header);
}

bool dwarf_table_search_asked(struct table_builder *builder, u32 start, u32 end)
{
    size_t low = 0;
    for (size_t high = builder->asked.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (builder->asked.items[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    builder->next_asked = low;
    return low < builder->asked.count && builder->asked.items[low] < end;
}

void *dwarf_table_resize(struct table_builder *builder, void *memory, size_t old_size, size_t size)
{
    void *resized = NULL;
    if (builder->asked.items)
        resized = mem_resize(builder->context, MEMORY_DEBUG, memory, size);
    else if (builder->size - old_size + size <= builder->most)
        resized = mem_try_resize(builder->context, MEMORY_DEBUG, memory, size);
    if (resized)
        builder->size += size - old_size;
    else
        builder->gave_up = true;
    return resized;
}

bool dwarf_table_set_capacity(struct table_builder *builder, void *items, size_t *capacity,
                              size_t count, size_t item_size)
{
    void *memory;
    memcpy(&memory, items, sizeof memory);
    if (!(memory = dwarf_table_resize(builder, memory, *capacity * item_size, count * item_size)))
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = count;
    return true;
}

DEFINE_SORT(sort_spans, struct span, a->start < b->start)

static void heap_push(struct span *heap, size_t count, struct span span)
{
    size_t at = count;
    for (; at && heap[(at - 1) / 2].value < span.value; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = span;
}

// `count` is how many spans remain.
static void heap_pop(struct span *heap, size_t count)
{
    struct span last = heap[count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child].value < heap[child + 1].value;
        if (heap[child].value <= last.value)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

// Sweeps upward with a heap of the open spans, which grows in the place of those already passed.
bool span_map_finish(struct table_builder *builder, struct span_map *map)
{
    struct span *spans = map->spans.items;
    size_t count = map->spans.count, next = 0, open = 0;
    sort_spans(spans, count, NULL);
    for (u32 current = NO_VALUE; next < count || open;) {
        u32 at =
            MIN(next < count ? spans[next].start : UINT32_MAX, open ? spans[0].end : UINT32_MAX);
        while (next < count && spans[next].start == at)
            heap_push(spans, open++, spans[next++]);
        while (open && spans[0].end <= at)
            heap_pop(spans, --open);
        u32 value = open ? spans[0].value : NO_VALUE;
        if (value != current && !table_push(builder, &map->edges, (struct span_edge){at, value}))
            return false;
        current = value;
    }
    table_free(builder, &map->spans);
    return table_trim(builder, &map->edges);
}

u32 span_map_find(const struct span_map *map, u32 position)
{
    size_t low = 0;
    for (size_t high = map->edges.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (map->edges.items[middle].start <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? map->edges.items[low - 1].value : NO_VALUE;
}

void span_map_free(struct context *context, struct span_map *map)
{
    vec_free(context, &map->spans);
    vec_free(context, &map->edges);
}
