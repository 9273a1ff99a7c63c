// A growable array of any type. The zeroed value is empty; set `kind` to label its memory.
// The macros evaluate `vec` more than once. Those that allocate give false if the context failed.
#pragma once

#include "base/budget.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
        enum memory_kind kind;                                                                     \
    }

// NOLINTBEGIN(bugprone-sizeof-expression): an item may be a pointer.

// Makes room for `extra` more items.
#define vec_reserve(context, vec, extra)                                                           \
    (LIKELY((extra) <= (vec)->capacity - (vec)->count) ||                                          \
     vec_grow(context, (vec)->kind, &(vec)->items, &(vec)->capacity,                               \
              add_saturating((vec)->count, extra), sizeof *(vec)->items))

#define vec_bytes(vec) ((vec)->capacity * sizeof *(vec)->items)

// NOLINTEND(bugprone-sizeof-expression)

#define vec_push(context, vec, ...)                                                                \
    vec_checked(vec_reserve(context, vec, 1) &&                                                    \
                ((vec)->items[(vec)->count] = __VA_ARGS__, ++(vec)->count))

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define vec_free(context, vec)                                                                     \
    (mem_free(context, (vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

// Declares `item`, a pointer to each item in turn.
#define vec_for_each(item, vec)                                                                    \
    for (__typeof__((vec)->items + 0) item = (vec)->items;                                         \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

// `items` is the address of the array's pointer.
MUST_CHECK bool vec_grow(struct context *context, enum memory_kind kind, void *items,
                         size_t *capacity, size_t needed, size_t item_size);

static inline bool vec_checked(bool succeeded)
{
    return succeeded;
}
