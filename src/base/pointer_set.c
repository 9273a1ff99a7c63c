#include "base/pointer_set.h"

bool pointer_set_add(struct context *context, struct pointer_set *set, u32 hash, void *object)
{
    return vec_reserve(context, &set->members, 1) &&
           id_table_add(context, &set->table, hash, (u32)set->members.count) &&
           vec_push(context, &set->members, (struct set_member){object, hash});
}

void pointer_set_remove(struct pointer_set *set, u32 hash, const void *object)
{
    id_table_for_each_match (id, &set->table, hash) {
        if (set->members.items[id].object != object)
            continue;
        id_table_remove(&set->table, hash, id);
        u32 last = (u32)--set->members.count;
        if (id != last) {
            set->members.items[id] = set->members.items[last];
            id_table_renumber(&set->table, set->members.items[id].hash, last, id);
        }
        return;
    }
}

void pointer_set_replace(struct pointer_set *set, u32 hash, const void *object, void *other)
{
    id_table_for_each_match (id, &set->table, hash)
        if (set->members.items[id].object == object)
            set->members.items[id].object = other;
}

void pointer_set_free(struct context *context, struct pointer_set *set)
{
    vec_free(context, &set->members);
    id_table_free(context, &set->table);
}
