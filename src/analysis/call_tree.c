#include "analysis/call_tree.h"

#include "base/context.h"

static bool is_same_place(const struct place *a, const struct place *b)
{
    return a->value == b->value && a->origin == b->origin && a->kind == b->kind &&
           a->line == b->line && a->offset == b->offset;
}

// Closes the open nodes beyond the first `depth`.
static void close_nodes(struct call_tree *tree, size_t depth, u64 least)
{
    while (tree->open.count > depth) {
        u32 index = tree->open.items[--tree->open.count];
        struct call_node *node = &tree->nodes.items[index];
        node->end = (u32)tree->nodes.count;
        if (index && node->total.period < least)
            tree->nodes.count = index;
    }
}

static bool open_node(struct context *context, struct call_tree *tree, struct place place)
{
    return vec_push(context, &tree->open, (u32)tree->nodes.count) &&
           vec_push(context, &tree->nodes, (struct call_node){.place = place});
}

static bool add_path(struct context *context, struct call_tree *tree, struct path path, u64 least)
{
    size_t depth = 1;
    for (; cursor_left(&path.places); depth++) {
        struct place place = unpack_place(&path.places);
        if (depth < tree->open.count &&
            is_same_place(&tree->nodes.items[tree->open.items[depth]].place, &place))
            continue;
        close_nodes(tree, depth, least);
        if (!open_node(context, tree, place))
            return false;
    }
    tree->nodes.items[tree->open.items[depth - 1]].own = path.sums;
    for (size_t i = 0; i < depth; i++) {
        struct sums *total = &tree->nodes.items[tree->open.items[i]].total;
        total->period += path.sums.period;
        total->count += path.sums.count;
    }
    return true;
}

bool call_tree_build(struct context *context, struct call_tree *tree, struct paths *paths, u32 row,
                     u64 least)
{
    tree->nodes.kind = MEMORY_TABLES;
    tree->nodes.count = tree->open.count = 0;
    if (!open_node(context, tree, (struct place){0}))
        return false;
    for (struct path path; paths_next(paths, row, &path);)
        if (!add_path(context, tree, path, least))
            return false;
    close_nodes(tree, 0, least);
    return !context_failed(context);
}

void call_tree_free(struct context *context, struct call_tree *tree)
{
    vec_free(context, &tree->nodes);
    vec_free(context, &tree->open);
}
