#include "resolve/generated.h"

#include "base/context.h"
#include "base/hash.h"
#include "base/workers.h"
#include "machine/jit.h"

#define LEAST_RECENT_PLACES 256
#define MOST_RECENT_BYTES MIB

struct recent_place {
    const struct jitdump *dump;
    u64 address, forked_at;
    u32 pid;
    struct jit_place place;
};

// A walker's cache. It never changes an answer.
struct recent_places {
    u32 count;
    struct recent_place slots[];
};

static struct recent_place *slot_for(struct walker *walker, u64 address)
{
    struct context *context = walker->context;
    if (!walker->places) {
        size_t count = context_share(context, 4, SIZE_MAX) / workers_allowed(context);
        count =
            MAX(MIN(count, MOST_RECENT_BYTES) / sizeof(struct recent_place), LEAST_RECENT_PLACES);
        walker->places = mem_alloc_as(context, MEMORY_SYMBOLS,
                                      sizeof *walker->places + count * sizeof(struct recent_place));
        if (!walker->places)
            return NULL;
        walker->places->count = (u32)count;
    }
    u32 hash = hash_pair(address, (u32)walker->view->pid);
    return &walker->places->slots[(u64)hash * walker->places->count >> 32];
}

static struct jit_place place_in(struct walker *walker, const struct jitdump *dump, u64 address,
                                 u64 forked_at)
{
    struct jit_query query = {address, walker->time, forked_at, (u32)walker->view->pid};
    struct recent_place *recent = slot_for(walker, address);
    if (!recent)
        return (struct jit_place){0};
    if (recent->dump != dump || recent->address != address || recent->forked_at != forked_at ||
        recent->pid != query.pid || query.time < recent->place.from ||
        query.time > recent->place.until)
        *recent =
            (struct recent_place){dump, address, forked_at, query.pid, jitdump_place(dump, &query)};
    return recent->place;
}

// The runtime that knows most about the address, or null if none has a dump that can be used.
static struct jit_runtime *find_place(struct walker *walker, u64 address, struct jit_place *place)
{
    const struct jit_view *view = &walker->view->jit;
    struct jit_runtime *runtimes[] = {view->own, view->inherited}, *found = NULL;
    *place = (struct jit_place){0};
    for (size_t i = 0; i < COUNT_OF(runtimes) && !place->is_taken; i++) {
        const struct jitdump *dump = runtimes[i] ? jit_runtime_dump(runtimes[i]) : NULL;
        if (!dump)
            continue;
        struct jit_place answer = place_in(walker, dump, address, i ? view->forked_at : UINT64_MAX);
        if (!found || answer.is_taken || (answer.is_listed && !place->is_listed)) {
            found = runtimes[i];
            *place = answer;
        }
    }
    return found;
}

struct frame walker_place_generated(struct walker *walker, struct frame frame)
{
    struct jit_place place;
    const struct jit_runtime *runtime = find_place(walker, frame.address - frame.is_return, &place);
    if (!runtime)
        return frame;
    if (place.is_listed) {
        frame.binary = place.offset ? runtime->code : runtime->nameless;
        frame.offset = place.offset ? place.offset + frame.is_return : frame.address;
        return frame;
    }
    // The map goes by the process that made the mapping, which may be the parent.
    const struct jit_runtime *parent = walker->view->jit.inherited;
    const struct binary_identity *mapped = &frame.binary->identity;
    if (parent && mapped->jit.pid == parent->gaps->identity.jit.pid)
        runtime = parent;
    if (mapped->kind == BINARY_JIT && mapped->jit.pid == runtime->gaps->identity.jit.pid)
        frame.binary = runtime->gaps;
    return frame;
}

void walker_map_generated(struct walker *walker, u64 address, struct unwind_mapping *mapping)
{
    struct jit_place place;
    const struct jit_runtime *runtime = find_place(walker, address, &place);
    *mapping = (struct unwind_mapping){
        address, address + 1, place.offset,
        place.has_unwind_data ? jitdump_facts(runtime->dump)->unwind_table : NULL};
}
