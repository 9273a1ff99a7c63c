// Small blocks are cut from slabs of one size class; a slab is unmapped when its last block is
// freed. Larger blocks are mappings of their own. Under AddressSanitizer every block comes from
// malloc instead, so that overruns and leaks are seen.
#include "base/budget.h"

#include "base/context.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define USE_MALLOC 1
#elif defined(__has_feature)
#define USE_MALLOC (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define USE_MALLOC 0
#endif

#define SLAB_SIZE (32 * KIB)
#define LARGEST_SMALL (4 * KIB)
#define LARGEST_SPARE (256 * KIB)
#define HUGE_PAGES_FROM (4 * MIB)
#define LARGEST_REQUEST (SIZE_MAX >> 8)

struct block {
    union {
        struct slab *slab;  // null for a block with its own mapping
        struct block *next; // while free in a slab
    };
    u64 size : 56; // this header included
    u64 kind : 8;
} __attribute__((aligned(16)));

struct slab {
    struct slab *next, **link;
    struct block *free_blocks;
    u32 fresh_offset, live_count, size_class;
} __attribute__((aligned(16)));

// Classes go 32, 48, 64, 96, ... 4096.
static size_t class_size(unsigned size_class)
{
    return (size_t)(size_class % 2 ? 48 : 32) << (size_class / 2);
}

static unsigned class_of(size_t size)
{
    unsigned size_class = 0;
    while (class_size(size_class) < size)
        size_class++;
    return size_class;
}

// Mappings that may become spares come in few sizes, so that they are likely to fit again.
static size_t mapped_size(size_t size)
{
    size_t step = size <= LARGEST_SPARE ? ((size_t)1 << (63 - __builtin_clzll(size - 1))) / 2 : 0;
    return USE_MALLOC ? size : round_up(size, MAX(step, (size_t)getpagesize()));
}

static bool charge(struct budget *budget, size_t size)
{
    if (size > budget->limit - budget->used)
        return false;
    budget->used += size;
    budget->peak = MAX(budget->peak, budget->used);
    return true;
}

// Huge pages save faults, and make random access faster.
static void advise(void *memory, size_t size)
{
    if (!USE_MALLOC && size >= HUGE_PAGES_FROM)
        madvise(memory, size, MADV_HUGEPAGE);
}

// Memory that is about to be filled is cheaper to fault in all at once.
static void *map_memory(struct budget *budget, size_t size, bool will_be_filled)
{
    if (!charge(budget, size))
        return NULL;
    void *memory =
        USE_MALLOC ? calloc(1, size)
                   : mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (will_be_filled ? MAP_POPULATE : 0), -1, 0);
    if (!memory || memory == MAP_FAILED) {
        budget->used -= size;
        return NULL;
    }
    advise(memory, size);
    return memory;
}

static void unmap_memory(struct budget *budget, void *memory, size_t size)
{
    if (USE_MALLOC)
        free(memory);
    else
        munmap(memory, size);
    budget->used -= size;
}

static void open_slab(struct budget *budget, struct slab *slab)
{
    slab->link = &budget->open_slabs[slab->size_class];
    slab->next = *slab->link;
    if (slab->next)
        slab->next->link = &slab->next;
    *slab->link = slab;
}

static void close_slab(struct slab *slab)
{
    *slab->link = slab->next;
    if (slab->next)
        slab->next->link = slab->link;
    slab->link = NULL;
}

static struct block *take_small(struct budget *budget, size_t size)
{
    unsigned size_class = class_of(size);
    struct slab *slab = budget->open_slabs[size_class];
    if (!slab) {
        if (!(slab = map_memory(budget, SLAB_SIZE, false)))
            return NULL;
        *slab = (struct slab){.fresh_offset = sizeof *slab, .size_class = size_class};
        open_slab(budget, slab);
    }
    struct block *block = slab->free_blocks;
    if (block) {
        slab->free_blocks = block->next;
    } else {
        block = (struct block *)((char *)slab + slab->fresh_offset);
        slab->fresh_offset += class_size(size_class);
    }
    slab->live_count++;
    if (!slab->free_blocks && slab->fresh_offset + class_size(size_class) > SLAB_SIZE)
        close_slab(slab);
    block->slab = slab;
    return block;
}

static void release_small(struct budget *budget, struct block *block)
{
    struct slab *slab = block->slab;
    block->next = slab->free_blocks;
    slab->free_blocks = block;
    if (!slab->link)
        open_slab(budget, slab);
    // A class keeps its only open slab, or one block could be mapped and unmapped again and again.
    bool is_only = !slab->next && budget->open_slabs[slab->size_class] == slab;
    if (--slab->live_count == 0 && !is_only) {
        close_slab(slab);
        unmap_memory(budget, slab, SLAB_SIZE);
    }
}

static struct block *take_spare(struct budget *budget, size_t size)
{
    for (size_t i = budget->spare_count; i-- > 0;) {
        struct block *block = budget->spares[i];
        if (mapped_size(block->size) == mapped_size(size)) {
            budget->spares[i] = budget->spares[--budget->spare_count];
            budget->spare_bytes -= mapped_size(size);
            return block;
        }
    }
    return NULL;
}

static void release_large(struct budget *budget, struct block *block)
{
    size_t size = mapped_size(block->size);
    if (!USE_MALLOC && size <= LARGEST_SPARE && budget->spare_count < COUNT_OF(budget->spares) &&
        budget->spare_bytes + size <= 2 * MIB) {
        budget->spares[budget->spare_count++] = block;
        budget->spare_bytes += size;
    } else {
        unmap_memory(budget, block, size);
    }
}

// Unmaps what is mapped but holds nothing. Returns whether there was any.
static bool release_idle(struct budget *budget)
{
    size_t before = budget->used;
    while (budget->spare_count) {
        struct block *block = budget->spares[--budget->spare_count];
        unmap_memory(budget, block, mapped_size(block->size));
    }
    budget->spare_bytes = 0;
    for (unsigned i = 0; i < BUDGET_SIZE_CLASSES; i++) {
        for (struct slab *slab = budget->open_slabs[i], *next; slab; slab = next) {
            next = slab->next;
            if (slab->live_count == 0) {
                close_slab(slab);
                unmap_memory(budget, slab, SLAB_SIZE);
            }
        }
    }
    return budget->used < before;
}

static void label_block(struct budget *budget, struct block *block, enum memory_kind kind,
                        size_t size)
{
    block->size = size;
    block->kind = kind;
    budget->used_by[kind] += size;
    budget->peak_by[kind] = MAX(budget->peak_by[kind], budget->used_by[kind]);
}

static struct block *take_block(struct budget *budget, enum memory_kind kind, size_t size,
                                bool *is_zero)
{
    pthread_mutex_lock(&budget->lock);
    struct block *block;
    *is_zero = false;
    if (!USE_MALLOC && size <= LARGEST_SMALL) {
        block = take_small(budget, size);
    } else if (!(block = take_spare(budget, size))) {
        block =
            map_memory(budget, mapped_size(size),
                       size < HUGE_PAGES_FROM && (kind == MEMORY_TABLES || kind == MEMORY_SPOOLS ||
                                                  kind == MEMORY_SYMBOLS));
        *is_zero = true;
    }
    if (block) {
        label_block(budget, block, kind, size);
        budget->live_blocks++;
    }
    pthread_mutex_unlock(&budget->lock);
    return block;
}

// Resizes a block that has its own mapping, without holding both sizes at once.
static struct block *remap_block(struct budget *budget, struct block *block, size_t size)
{
    size_t old = mapped_size(block->size), new = mapped_size(size);
    struct block *moved = NULL;
    pthread_mutex_lock(&budget->lock);
    budget->used -= old;
    if (charge(budget, new)) {
        moved = old == new ? block : mremap(block, old, new, MREMAP_MAYMOVE);
        if (moved == MAP_FAILED) {
            budget->used -= new;
            moved = NULL;
        }
    }
    if (moved) {
        if (old < HUGE_PAGES_FROM)
            advise(moved, new);
        budget->used_by[moved->kind] -= moved->size;
        label_block(budget, moved, moved->kind, size);
    } else {
        budget->used += old;
    }
    pthread_mutex_unlock(&budget->lock);
    return moved;
}

// Frees something, the cheapest to replace first. Returns false when nothing is left to free.
static bool shrink(struct context *context)
{
    pthread_mutex_lock(&context->budget.lock);
    bool released = release_idle(&context->budget);
    pthread_mutex_unlock(&context->budget.lock);
    return released || spill_push_out(context) || cache_evict_oldest(context);
}

static bool is_refused(const struct context *context, bool is_retry)
{
    const struct budget_hook *hook = &context->options.hook;
    return hook->refuse && hook->refuse(hook->argument, is_retry);
}

// Allocates, or remaps `old` if there is one. The first refusal is always retried, since another
// thread may have freed memory meanwhile.
static struct block *obtain(struct context *context, enum memory_kind kind, struct block *old,
                            size_t size, bool *is_zero)
{
    struct budget *budget = &context->budget;
    if (size > LARGEST_REQUEST || size > budget->limit)
        return NULL;
    size += sizeof(struct block);
    for (bool is_retry = false;; is_retry = true) {
        if (!is_refused(context, is_retry)) {
            struct block *block =
                old ? remap_block(budget, old, size) : take_block(budget, kind, size, is_zero);
            if (block)
                return block;
        }
        if (!shrink(context) && is_retry)
            return NULL;
    }
}

void budget_init(struct budget *budget, size_t limit)
{
    *budget = (struct budget){.limit = limit ? limit : SIZE_MAX};
    pthread_mutex_init(&budget->lock, NULL);
}

void budget_deinit(struct budget *budget)
{
    release_idle(budget);
    pthread_mutex_destroy(&budget->lock);
}

void *mem_try_alloc(struct context *context, enum memory_kind kind, size_t size)
{
    bool is_zero;
    struct block *block = obtain(context, kind, NULL, size, &is_zero);
    if (block && !is_zero)
        memset(block + 1, 0, size);
    return block ? block + 1 : NULL;
}

void *mem_try_resize(struct context *context, enum memory_kind kind, void *memory, size_t size)
{
    struct block *old = memory ? (struct block *)memory - 1 : NULL;
    // Remapping interrupts every other thread, which costs more than a short copy.
    bool in_place = !USE_MALLOC && old && !old->slab && size > LARGEST_SPARE, is_zero;
    struct block *block = obtain(context, kind, in_place ? old : NULL, size, &is_zero);
    if (block && old && !in_place) {
        memcpy(block + 1, memory, MIN(size, old->size - sizeof *old));
        mem_free(context, memory);
    }
    return block ? block + 1 : NULL;
}

bool mem_fail(struct context *context, size_t size)
{
    pthread_mutex_lock(&context->budget.lock);
    size_t needed = add_saturating(context->budget.used, size);
    if (!context->budget.needed)
        context->budget.needed = needed;
    pthread_mutex_unlock(&context->budget.lock);
    return context_fail(context, FAILURE_MEMORY, "out of memory: %zu MiB are needed at once",
                        needed / MIB + 1);
}

void *mem_alloc_as(struct context *context, enum memory_kind kind, size_t size)
{
    void *memory = mem_try_alloc(context, kind, size);
    if (!memory)
        mem_fail(context, size);
    return memory;
}

void *mem_alloc_array(struct context *context, enum memory_kind kind, size_t count, size_t size)
{
    size_t total;
    return mem_alloc_as(context, kind,
                        __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *mem_resize(struct context *context, enum memory_kind kind, void *memory, size_t size)
{
    void *resized = mem_try_resize(context, kind, memory, size);
    if (!resized)
        mem_fail(context, size);
    return resized;
}

char *mem_copy_text(struct context *context, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = mem_alloc(context, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void mem_free(struct context *context, void *memory)
{
    if (!memory)
        return;
    struct budget *budget = &context->budget;
    struct block *block = (struct block *)memory - 1;
    pthread_mutex_lock(&budget->lock);
    budget->used_by[block->kind] -= block->size;
    budget->live_blocks--;
    if (block->slab)
        release_small(budget, block);
    else
        release_large(budget, block);
    pthread_mutex_unlock(&budget->lock);
}

bool budget_try_charge(struct context *context, size_t size)
{
    for (;;) {
        pthread_mutex_lock(&context->budget.lock);
        bool charged = charge(&context->budget, size);
        pthread_mutex_unlock(&context->budget.lock);
        if (charged || !shrink(context))
            return charged;
    }
}

void budget_refund(struct context *context, size_t size)
{
    pthread_mutex_lock(&context->budget.lock);
    context->budget.used -= size;
    pthread_mutex_unlock(&context->budget.lock);
}

bool budget_set_aside(struct context *context, size_t size)
{
    if (!budget_try_charge(context, size))
        return mem_fail(context, size);
    pthread_mutex_lock(&context->budget.lock);
    context->budget.used -= size;
    context->budget.limit -= size;
    pthread_mutex_unlock(&context->budget.lock);
    return true;
}

static size_t read_locked(pthread_mutex_t *lock, const size_t *value)
{
    pthread_mutex_lock(lock);
    size_t copy = *value;
    pthread_mutex_unlock(lock);
    return copy;
}

size_t budget_shrink(struct context *context)
{
    while (shrink(context))
        continue;
    return read_locked(&context->budget.lock, &context->budget.used);
}

bool budget_is_tight(struct context *context)
{
    struct budget *budget = &context->budget;
    size_t shrinkable = read_locked(&budget->lock, &budget->spare_bytes) +
                        read_locked(&context->cache.lock, &context->cache.size) +
                        read_locked(&context->spill.lock, &context->spill.resident);
    return read_locked(&budget->lock, &budget->used) > shrinkable + budget->limit / 4 * 3;
}
