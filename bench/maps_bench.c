// Measures inserting into and searching address spaces, in CPU time.
#include "base/context.h"
#include "machine/binary.h"
#include "machine/maps.h"

#include <stdio.h>
#include <time.h>

#define MAP_SIZE 0x4000
#define INSERTS (1 << 18)
#define LOOKUPS (1 << 20)

enum order {
    ASCENDING,
    DESCENDING,
    RANDOM,
};

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void count_nothing(struct binary *binary)
{
    (void)binary;
}

// Visits each number below `count`, a power of two, once.
static u64 slot_at(enum order order, u64 step, u64 count)
{
    if (order != RANDOM)
        return order == ASCENDING ? step : count - 1 - step;
    u64 mixed = step * 0x9e3779b1 % count;
    return (mixed ^ (mixed >> 5)) * 0x85ebca6b % count;
}

// With `forks`, a child holds the previous version during each insertion.
static struct maps *fill(struct map_pool *pool, enum order order, u64 count, bool forks)
{
    static struct binary binary;
    struct maps *maps = NULL;
    bool is_fine = true;
    for (u64 step = 0; is_fine && step < count; step++) {
        struct maps *child = forks ? maps_retain(maps) : NULL;
        u64 start = slot_at(order, step, count) * MAP_SIZE;
        is_fine = maps_insert(pool, &maps, (struct map){start, start + MAP_SIZE, 0, &binary});
        maps_release(pool, child);
    }
    return maps;
}

static double time_inserts(struct map_pool *pool, enum order order, u64 count, bool forks)
{
    double start = now_ns();
    for (u64 done = 0; done < INSERTS; done += count)
        maps_release(pool, fill(pool, order, count, forks));
    return (now_ns() - start) / INSERTS;
}

// Returns whether every address was found.
static bool measure(struct map_pool *pool, enum order order, u64 count)
{
    static const char *const names[] = {"ascending", "descending", "random"};
    double alone = time_inserts(pool, order, count, false);
    double forking = time_inserts(pool, order, count, true);
    struct maps *maps = fill(pool, order, count, false);
    u64 found = 0;
    double start = now_ns();
    for (u64 step = 0; step < LOOKUPS; step++)
        found += maps_find(maps, slot_at(order, step % count, count) * MAP_SIZE + 8) != NULL;
    printf("  %6u %-10s %8.1f %12.1f %8.1f\n", (unsigned)count, names[order], alone, forking,
           (now_ns() - start) / LOOKUPS);
    maps_release(pool, maps);
    return found == LOOKUPS;
}

int main(void)
{
    struct context context;
    context_init(&context, &(struct context_options){0});
    struct map_pool pool = {&context, count_nothing, count_nothing};
    bool is_sound = true;
    puts("    maps order        insert   with forks   lookup  (ns each)");
    for (u64 count = 64; count <= 65536; count *= 32) {
        for (enum order order = ASCENDING; order <= RANDOM; order++)
            is_sound &= measure(&pool, order, count);
    }
    if (!is_sound)
        fputs("maps_bench: an address was not found\n", stderr);
    map_pool_free(&pool);
    context_deinit(&context);
    return !is_sound;
}
