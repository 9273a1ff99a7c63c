// A treap. Priorities come from a counter rather than from addresses, so no order of maps makes it
// deep. Each function takes over the references that it is given.
#include "machine/maps.h"

#include "base/context.h"
#include "base/hash.h"

void map_pool_free(struct map_pool *pool)
{
    arena_free(pool->context, &pool->arena);
    pool->free_nodes = NULL;
}

void maps_release(struct map_pool *pool, struct maps *maps)
{
    while (maps && --maps->references == 0) {
        struct maps *above = maps->above;
        maps_release(pool, maps->below);
        pool->release_binary(maps->map.binary);
        maps->above = pool->free_nodes;
        pool->free_nodes = maps;
        maps = above;
    }
}

static struct maps *new_node(struct map_pool *pool, struct map map)
{
    struct maps *node = pool->free_nodes;
    pool->arena.kind = MEMORY_MACHINE;
    if (node)
        pool->free_nodes = node->above;
    else if (!(node = arena_alloc(pool->context, &pool->arena, sizeof *node)))
        return NULL;
    *node =
        (struct maps){.map = map, .references = 1, .priority = hash_pair(++pool->nodes_made, 0)};
    pool->retain_binary(map.binary);
    return node;
}

// The node itself if nobody else holds it, else a copy. If the context fails, the tree is dropped.
static struct maps *make_private(struct map_pool *pool, struct maps *node)
{
    if (!node || node->references == 1)
        return node;
    node->references--;
    struct maps *copy = new_node(pool, node->map);
    if (copy) {
        copy->priority = node->priority;
        copy->below = maps_retain(node->below);
        copy->above = maps_retain(node->above);
    }
    return copy;
}

// Parts the maps that start below `address` from the others.
static void split(struct map_pool *pool, struct maps *tree, u64 address, struct maps **low,
                  struct maps **high)
{
    while ((tree = make_private(pool, tree))) {
        if (tree->map.start < address) {
            *low = tree;
            low = &tree->above;
            tree = tree->above;
        } else {
            *high = tree;
            high = &tree->below;
            tree = tree->below;
        }
    }
    *low = *high = NULL;
}

static struct maps *join(struct map_pool *pool, struct maps *low, struct maps *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
        if (!(low = make_private(pool, low)))
            return high;
        low->above = join(pool, low->above, high);
        return low;
    }
    if (!(high = make_private(pool, high)))
        return low;
    high->below = join(pool, low, high->below);
    return high;
}

// Splitting leaves the path to a tree's last map private, so it may be changed.
static struct map *last_map(struct maps *tree)
{
    while (tree && tree->above)
        tree = tree->above;
    return tree ? &tree->map : NULL;
}

bool maps_insert(struct map_pool *pool, struct maps **maps, struct map map)
{
    if (map.start >= map.end)
        return true;
    struct maps *low, *covered, *high, *remainder = NULL;
    split(pool, *maps, map.start, &low, &high);
    split(pool, high, map.end, &covered, &high);
    struct map *before = last_map(low), *last = covered ? last_map(covered) : before;
    if (last && last->end > map.end && (remainder = new_node(pool, *last)))
        remainder->map.start = map.end;
    if (before && before->end > map.start)
        before->end = map.start;
    struct maps *added = map.binary ? new_node(pool, map) : NULL;
    maps_release(pool, covered);
    *maps = join(pool, join(pool, low, added), join(pool, remainder, high));
    return !context_failed(pool->context);
}

const struct map *maps_previous(const struct maps *maps, const struct map *map)
{
    const struct map *found = NULL;
    while (maps) {
        bool is_before = maps->map.start < map->start;
        found = is_before ? &maps->map : found;
        maps = is_before ? maps->above : maps->below;
    }
    return found;
}

const struct map *maps_next(const struct maps *maps, const struct map *map)
{
    const struct map *found = NULL;
    while (maps) {
        bool is_after = maps->map.start > map->start;
        found = is_after ? &maps->map : found;
        maps = is_after ? maps->below : maps->above;
    }
    return found;
}
