#include "object/symbol_sort.h"

#include "base/sort.h"

#define RADIX_BITS 8
#define RADIX (1U << RADIX_BITS)
#define FEWEST_FOR_RADIX 48
#define ITEMS_PER_STRAY 16

DEFINE_SORT(sort_by_comparing, struct index_item, a->start < b->start)

// Moves each item to the bucket of its digit. `ends` comes with the buckets' sizes.
static void distribute(struct index_item *items, u32 lowest, unsigned shift, u32 ends[RADIX])
{
    u32 next[RADIX];
    for (u32 digit = 0, total = 0; digit < RADIX; digit++) {
        next[digit] = total;
        ends[digit] = total += ends[digit];
    }
    // Each swap settles one item. Not following the displaced one keeps the swaps independent, so
    // that their cache misses overlap.
    for (bool is_done = false; !is_done;) {
        is_done = true;
        for (u32 digit = 0; digit < RADIX; digit++) {
            for (u32 at = next[digit]; at < ends[digit]; at++) {
                u32 home = next[(items[at].start - lowest) >> shift]++;
                SORT_SWAP(struct index_item, items[at], items[home]);
            }
            is_done &= next[digit] == ends[digit];
        }
    }
}

static void sort_by_radix(struct index_item *items, size_t count)
{
    if (count < FEWEST_FOR_RADIX) {
        sort_by_comparing(items, count, NULL);
        return;
    }
    u32 lowest = items[0].start, highest = lowest;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        is_sorted &= items[i].start >= highest;
        lowest = MIN(lowest, items[i].start);
        highest = MAX(highest, items[i].start);
    }
    if (is_sorted)
        return;
    unsigned bits = 32 - (unsigned)__builtin_clz(highest - lowest);
    unsigned shift = bits > RADIX_BITS ? bits - RADIX_BITS : 0;
    u32 ends[RADIX] = {0};
    for (size_t i = 0; i < count; i++)
        ends[(items[i].start - lowest) >> shift]++;
    distribute(items, lowest, shift, ends);
    for (u32 digit = 0, first = 0; shift && digit < RADIX; first = ends[digit++])
        if (ends[digit] - first > 1)
            sort_by_radix(items + first, ends[digit] - first);
}

// Sets aside both items of each descent, which leaves a sorted run, and merges them back. Returns
// false, with the items in some other order, if more than `most` are out of place.
static bool sort_nearly_sorted(struct index_item *items, size_t count, struct index_item *strays,
                               size_t most)
{
    size_t kept = 0, stray_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(!kept || items[i].start >= items[kept - 1].start)) {
            items[kept++] = items[i];
        } else if (stray_count + 2 <= most) {
            strays[stray_count++] = items[--kept];
            strays[stray_count++] = items[i];
        } else {
            memcpy(items + kept, strays, stray_count * sizeof *strays);
            return false;
        }
    }
    sort_by_radix(strays, stray_count);
    while (stray_count) {
        bool is_kept = kept && items[kept - 1].start > strays[stray_count - 1].start;
        items[--count] = is_kept ? items[--kept] : strays[--stray_count];
    }
    return true;
}

void sort_index_items(struct context *context, struct index_item *items, size_t count)
{
    size_t most = MIN(count / ITEMS_PER_STRAY, MIB / sizeof *items);
    struct index_item *strays = mem_try_resize(context, MEMORY_SYMBOLS, NULL, most * sizeof *items);
    if (!strays || !sort_nearly_sorted(items, count, strays, most))
        sort_by_radix(items, count);
    mem_free(context, strays);
}
