// One row's call paths as a tree. It is built from paths in sorted order, so a branch is complete
// as soon as the next one starts, and is dropped there and then if it is too light to be shown.
#pragma once

#include "analysis/paths.h"

struct call_node {
    struct place place;
    struct sums own, total; // of the paths that end here, and of all through here
    u32 end;                // its descendants are the nodes after it, up to this one
};

// Node 0 is the root, which has no place. The zeroed value is ready for call_tree_build().
struct call_tree {
    VEC(struct call_node) nodes;
    VEC(u32) open; // the nodes of the path in hand
};

// Replaces the tree by the row's, without the branches whose period is below `least`.
MUST_CHECK bool call_tree_build(struct context *context, struct call_tree *tree,
                                struct paths *paths, u32 row, u64 least);
void call_tree_free(struct context *context, struct call_tree *tree);

// Whether every path through the node goes on to the same next frame, which is then the next node.
static inline bool call_node_runs_on(const struct call_tree *tree, u32 index)
{
    const struct call_node *node = &tree->nodes.items[index];
    return node->end > index + 1 && node[1].total.count == node->total.count;
}
