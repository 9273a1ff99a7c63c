// An in-place sort, specialised for each item type. qsort() is not used anywhere: it calls malloc.
//
//     DEFINE_SORT(sort_by_start, struct range, a->start < b->start)
//
// defines `static void sort_by_start(struct range *items, size_t count, const void *argument)`. The
// expression says whether `*a` goes before `*b`, and may use `argument`. The sort is not stable. It
// is quicksort that partitions without branching, with heapsort as a fallback, and takes one pass
// over input that is already sorted.
#pragma once

#include "base/basics.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type.
#define SORT_SWAP(type, a, b)                                                                      \
    do {                                                                                           \
        type held = a;                                                                             \
        a = b;                                                                                     \
        b = held;                                                                                  \
    } while (0)

#define DEFINE_SORT(name, type, goes_before)                                                       \
    static ALWAYS_INLINE bool name##_before(type const *a, type const *b, const void *argument)    \
    {                                                                                              \
        (void)argument;                                                                            \
        return goes_before;                                                                        \
    }                                                                                              \
    static void name##_sift(type *items, size_t at, size_t count, const void *argument)            \
    {                                                                                              \
        for (size_t child; (child = 2 * at + 1) < count; at = child) {                             \
            child +=                                                                               \
                child + 1 < count && name##_before(&items[child], &items[child + 1], argument);    \
            if (!name##_before(&items[at], &items[child], argument))                               \
                return;                                                                            \
            SORT_SWAP(type, items[at], items[child]);                                              \
        }                                                                                          \
    }                                                                                              \
    static void name##_heapsort(type *items, size_t count, const void *argument)                   \
    {                                                                                              \
        for (size_t at = count / 2; at-- > 0;)                                                     \
            name##_sift(items, at, count, argument);                                               \
        while (--count) {                                                                          \
            SORT_SWAP(type, items[0], items[count]);                                               \
            name##_sift(items, 0, count, argument);                                                \
        }                                                                                          \
    }                                                                                              \
    static ALWAYS_INLINE size_t name##_gather(type *items, size_t count, type pivot,               \
                                              bool with_equals, const void *argument)              \
    {                                                                                              \
        size_t low = 0;                                                                            \
        for (size_t i = 0; i < count; i++) {                                                       \
            type item = items[i];                                                                  \
            bool is_low = with_equals ? !name##_before(&pivot, &item, argument)                    \
                                      : name##_before(&item, &pivot, argument);                    \
            items[i] = items[low];                                                                 \
            items[low] = item;                                                                     \
            low += is_low;                                                                         \
        }                                                                                          \
        return low;                                                                                \
    }                                                                                              \
    static void name##_range(type *items, size_t count, const void *argument, unsigned depth)      \
    {                                                                                              \
        while (count > 12) {                                                                       \
            if (depth-- == 0) {                                                                    \
                name##_heapsort(items, count, argument);                                           \
                return;                                                                            \
            }                                                                                      \
            type *low = &items[count / 4];                                                         \
            type *middle = &items[count / 2];                                                      \
            type *high = &items[count - count / 4];                                                \
            if (name##_before(middle, low, argument))                                              \
                SORT_SWAP(type *, middle, low);                                                    \
            if (name##_before(high, middle, argument))                                             \
                middle = name##_before(high, low, argument) ? low : high;                          \
            type pivot = *middle;                                                                  \
            size_t split = name##_gather(items, count, pivot, false, argument);                    \
            if (split)                                                                             \
                name##_range(items, split, argument, depth);                                       \
            else                                                                                   \
                split = name##_gather(items, count, pivot, true, argument);                        \
            items += split;                                                                        \
            count -= split;                                                                        \
        }                                                                                          \
        for (size_t i = 1, at; i < count; i++) {                                                   \
            type item = items[i];                                                                  \
            for (at = i; at && name##_before(&item, &items[at - 1], argument); at--)               \
                items[at] = items[at - 1];                                                         \
            items[at] = item;                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name(type *items, size_t count, const void *argument)                              \
    {                                                                                              \
        size_t sorted = 1;                                                                         \
        while (sorted < count && !name##_before(&items[sorted], &items[sorted - 1], argument))     \
            sorted++;                                                                              \
        if (sorted < count)                                                                        \
            name##_range(items, count, argument, 2 * (64 - (unsigned)__builtin_clzll(count)));     \
    }
// NOLINTEND(bugprone-macro-parentheses)
