// A hash set of objects that come and go. The caller compares keys itself:
//
//     struct thread *thread;
//     pointer_set_for_each_match (thread, &set, hash)
//         if (thread->tid == tid)
//             return thread;
//
// The zeroed value is empty.
#pragma once

#include "base/id_table.h"
#include "base/vec.h"

struct set_member {
    void *object;
    u32 hash;
};

struct pointer_set {
    VEC(struct set_member) members; // in no particular order
    struct id_table table;
};

static inline void *pointer_set_next(const struct pointer_set *set, u32 hash, u32 *at)
{
    u32 id = id_table_next(&set->table, hash, at);
    return id == NO_ID ? NULL : set->members.items[id].object;
}

#define pointer_set_for_each_match(object, set, hash)                                              \
    for (u32 object##_at = hash; ((object) = pointer_set_next(set, hash, &object##_at));)

MUST_CHECK bool pointer_set_add(struct context *context, struct pointer_set *set, u32 hash,
                                void *object);
// The object must be there.
void pointer_set_remove(struct pointer_set *set, u32 hash, const void *object);
// Puts `other` in the object's place, if that is there.
void pointer_set_replace(struct pointer_set *set, u32 hash, const void *object, void *other);
// Frees the set, not the objects.
void pointer_set_free(struct context *context, struct pointer_set *set);
