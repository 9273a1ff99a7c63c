#include "object/lazy_inflate.h"

#include "base/context.h"
#include "object/inflate.h"

#define BEST_DEFLATE_RATIO 1032
// A paused inflater cannot be evicted, so under this limit none is left paused.
#define LEAST_MEMORY_TO_PAUSE (64 * MIB)

struct lazy_inflate {
    struct source source;
    pthread_mutex_t lock; // guards the rest
    struct spool *expanded;
    struct inflater *inflater; // null once it has given all it can
};

// Returns false if there is no more to come.
static bool expand_step(struct lazy_inflate *lazy)
{
    struct cursor piece = inflater_next(lazy->inflater);
    return cursor_left(&piece) && spool_append(lazy->expanded, piece.at, cursor_left(&piece)) &&
           spool_source(lazy->expanded)->size < lazy->source.size;
}

static void expand_to(struct lazy_inflate *lazy, u64 end)
{
    if (lazy->source.context->budget.limit < LEAST_MEMORY_TO_PAUSE)
        end = lazy->source.size;
    while (lazy->inflater && spool_source(lazy->expanded)->size < end) {
        if (!expand_step(lazy)) {
            inflater_destroy(lazy->inflater);
            lazy->inflater = NULL;
        }
    }
}

static bool read_lazily(struct source *source, void *buffer, size_t size, u64 offset)
{
    struct lazy_inflate *lazy = CONTAINER_OF(source, struct lazy_inflate, source);
    pthread_mutex_lock(&lazy->lock);
    expand_to(lazy, offset + size);
    struct region there = region_slice(spool_region(lazy->expanded), offset, size);
    bool was_read = region_read(there, buffer, there.size, 0);
    pthread_mutex_unlock(&lazy->lock);
    memset((char *)buffer + there.size, 0, size - there.size);
    return was_read && !context_failed(source->context);
}

struct lazy_inflate *lazy_inflate_create(struct region packed, u64 size)
{
    if (!packed.size || size / BEST_DEFLATE_RATIO > packed.size)
        return NULL;
    struct context *context = packed.source->context;
    struct lazy_inflate *lazy = mem_alloc_as(context, MEMORY_INPUT, sizeof *lazy);
    if (!lazy)
        return NULL;
    lazy->source = (struct source){.read = read_lazily, .context = context, .size = size};
    pthread_mutex_init(&lazy->lock, NULL);
    lazy->expanded = spool_create(context, SPOOL_PREFER_MEMORY);
    lazy->inflater = inflater_create(packed);
    if (lazy->expanded && lazy->inflater)
        return lazy;
    lazy_inflate_destroy(lazy);
    return NULL;
}

void lazy_inflate_destroy(struct lazy_inflate *lazy)
{
    if (!lazy)
        return;
    inflater_destroy(lazy->inflater);
    spool_destroy(lazy->expanded);
    pthread_mutex_destroy(&lazy->lock);
    mem_free(lazy->source.context, lazy);
}

struct region lazy_inflate_region(struct lazy_inflate *lazy)
{
    return region_of(&lazy->source);
}
