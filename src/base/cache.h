// Reloadable data: tables that are built on first use, and dropped, least recently used first,
// when memory is short. The owner embeds a zeroed `struct cached` for each such table.
#pragma once

#include "base/basics.h"
#include "base/list.h"

#include <pthread.h>

struct context;

struct cached_type {
    // Builds the value and says how many bytes it holds. Returns null if it cannot; whether that
    // fails the context is the loader's choice. Runs with no lock of the cache held.
    void *(*load)(struct context *context, void *argument, size_t *size);
    // May run on any thread, inside any allocation: it may only free memory.
    void (*drop)(struct context *context, void *value);
};

struct cached {
    struct list link; // in the cache's list while loaded and not pinned
    const struct cached_type *type;
    void *value;
    size_t size;
    u64 last_use;
    u32 pins;
    bool is_loading, was_evicted;
};

struct cache {
    pthread_mutex_t lock;
    pthread_cond_t loaded;
    struct list unpinned; // oldest first
    size_t size, capacity;
    u64 clock; // counts calls of cache_age()
    u64 evictions, reloads;
};

void cache_init(struct cache *cache, size_t capacity);
void cache_deinit(struct cache *cache);

// The slot's value, loaded if need be, which stays valid until cache_unpin(). Null if the loader
// gave null; then there is nothing to unpin. Threads that ask during a load wait for it.
void *cache_pin(struct context *context, struct cached *slot, const struct cached_type *type,
                void *argument);
// As cache_pin(), but never loads or waits.
void *cache_pin_if_loaded(struct context *context, struct cached *slot);
void cache_unpin(struct context *context, struct cached *slot);

// Drops the value for good, as its owner is destroyed. It must not be pinned.
void cache_forget(struct context *context, struct cached *slot);

// Whether `size` more bytes fit without evicting anything in recent use. An owner that can work
// without its table asks first, so that cycling through more tables than fit does not thrash.
bool cache_has_room(struct context *context, size_t size);

// Marks the passing of a batch of work, and drops what has long been unused.
void cache_age(struct context *context);

// Counts an eviction from a table that manages its own memory.
void cache_note_eviction(struct context *context);

// Drops one value. Returns false if there was none to drop.
bool cache_evict_oldest(struct context *context);
