// An in-place sort, specialised for each item type. qsort() is not used anywhere: it calls malloc.
//
//     DEFINE_SORT(sort_by_start, struct range, a->start < b->start)
//
// defines `static void sort_by_start(struct range *items, size_t count, const void *argument)`. The
// expression says whether `*a` goes before `*b`, and may use `argument`. The sort is not stable. It
// is quicksort with heapsort as a fallback, and takes one pass over input that is already sorted.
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
    static size_t name##_partition(type *items, size_t count, const void *argument)                \
    {                                                                                              \
        size_t low = 0, middle = count / 2, high = count - 1;                                      \
        if (name##_before(&items[middle], &items[low], argument))                                  \
            SORT_SWAP(type, items[middle], items[low]);                                            \
        if (name##_before(&items[high], &items[middle], argument))                                 \
            SORT_SWAP(type, items[high], items[middle]);                                           \
        if (name##_before(&items[middle], &items[low], argument))                                  \
            SORT_SWAP(type, items[middle], items[low]);                                            \
        for (type pivot = items[middle];;) {                                                       \
            while (name##_before(&items[++low], &pivot, argument))                                 \
                continue;                                                                          \
            while (name##_before(&pivot, &items[--high], argument))                                \
                continue;                                                                          \
            if (low >= high)                                                                       \
                return low;                                                                        \
            SORT_SWAP(type, items[low], items[high]);                                              \
        }                                                                                          \
    }                                                                                              \
    static void name##_range(type *items, size_t count, const void *argument, unsigned depth)      \
    {                                                                                              \
        while (count > 16) {                                                                       \
            if (depth-- == 0) {                                                                    \
                name##_heapsort(items, count, argument);                                           \
                return;                                                                            \
            }                                                                                      \
            size_t split = name##_partition(items, count, argument);                               \
            name##_range(items + split, count - split, argument, depth);                           \
            count = split;                                                                         \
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
