// Which NUMA node of the recording machine has each CPU, and each piece of physical memory.
#pragma once

#include "base/input_limits.h"
#include "base/vec.h"
#include "perfdata/recording.h"

struct memory_range {
    u64 start, end;
    u32 node;
};

struct topology {
    u16 cpu_nodes[MOST_CPUS];        // 0 for a CPU that the recording does not place
    VEC(u16) nodes;                  // ascending; at least one
    VEC(struct memory_range) memory; // by start
};

// Fills a zeroed topology. On failure too, it needs topology_free().
MUST_CHECK bool topology_read(struct topology *topology, const struct recording *recording);
void topology_free(struct context *context, struct topology *topology);

// -1 if it is not known.
s32 topology_node_at(const struct topology *topology, u64 physical_address);
