#include "base/vec.h"

bool vec_grow(struct context *context, enum memory_kind kind, void *items, size_t *capacity,
              size_t needed, size_t item_size)
{
    size_t count = MAX(needed, *capacity + *capacity / 2 + 4), size;
    if (__builtin_mul_overflow(count, item_size, &size))
        size = SIZE_MAX;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    if (!(memory = mem_resize(context, kind, memory, size)))
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = count;
    return true;
}
