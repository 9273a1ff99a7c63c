#include "perfdata/topology.h"

#include "base/context.h"
#include "base/sort.h"
#include "perfdata/features.h"

#define MEMORY_TOPOLOGY_VERSION 1

// `list` is like "0-3,8".
static void place_cpus(struct topology *topology, struct record_text list, u16 node)
{
    u32 first = NO_ID, number = NO_ID;
    for (size_t i = 0; i <= list.length; i++) {
        u32 character = i < list.length ? (u8)list.bytes[i] : ',';
        if (character >= '0' && character <= '9') {
            number = MIN((number == NO_ID ? 0 : 10 * number) + character - '0', (u32)MOST_CPUS);
            continue;
        }
        for (u32 cpu = MIN(first, number); number != NO_ID && cpu <= number && cpu < MOST_CPUS;
             cpu++)
            topology->cpu_nodes[cpu] = node;
        first = character == '-' ? number : NO_ID;
        number = NO_ID;
    }
}

static bool read_nodes(struct context *context, struct topology *topology, struct cursor section)
{
    bool exists[MOST_NODES] = {0};
    for (u32 count = cursor_u32(&section), i = 0; i < count && i < MOST_NODES; i++) {
        u32 node = cursor_u32(&section);
        cursor_skip(&section, 2 * sizeof(u64)); // its total and free memory
        struct record_text cpus = feature_read_text(&section);
        if (section.overrun || node >= MOST_NODES)
            break;
        exists[node] = true;
        place_cpus(topology, cpus, (u16)node);
    }
    for (u16 node = 0; node < MOST_NODES; node++)
        if (exists[node] && !vec_push(context, &topology->nodes, node))
            return false;
    return topology->nodes.count || vec_push(context, &topology->nodes, (u16)0);
}

static bool add_block(struct context *context, struct topology *topology, struct memory_range block)
{
    if (!topology->memory.count)
        return vec_push(context, &topology->memory, block);
    struct memory_range *last = vec_last(&topology->memory);
    if (last->node != block.node || last->end != block.start)
        return vec_push(context, &topology->memory, block);
    last->end = block.end;
    return true;
}

DEFINE_SORT(sort_by_start, struct memory_range, a->start < b->start)

// Each node has a bitmap of the blocks that it holds.
static bool read_memory(struct context *context, struct topology *topology, struct cursor section)
{
    if (cursor_u64(&section) != MEMORY_TOPOLOGY_VERSION)
        return true;
    u64 block_size = cursor_u64(&section);
    for (u64 count = cursor_u64(&section); count; count--) {
        u64 node = cursor_u64(&section);
        cursor_skip(&section, sizeof(u64));
        u64 bit_count = cursor_u64(&section);
        struct cursor words =
            cursor_take_array(&section, bit_count / 64 + (bit_count % 64 != 0), sizeof(u64));
        if (section.overrun || node >= MOST_NODES)
            break;
        for (u64 first = 0; cursor_left(&words); first += 64) {
            for (u64 word = cursor_u64(&words); word; word &= word - 1) {
                u64 start = (first + (u64)__builtin_ctzll(word)) * block_size;
                if (!add_block(context, topology,
                               (struct memory_range){start, start + block_size, (u32)node}))
                    return false;
            }
        }
    }
    if (topology->memory.count)
        sort_by_start(topology->memory.items, topology->memory.count, NULL);
    return true;
}

bool topology_read(struct topology *topology, const struct recording *recording)
{
    struct context *context = recording->context;
    SCOPED_TEXT buffer = text_empty(context);
    return read_nodes(context, topology, feature_load(recording, FEATURE_NUMA_TOPOLOGY, &buffer)) &&
           read_memory(context, topology,
                       feature_load(recording, FEATURE_MEMORY_TOPOLOGY, &buffer)) &&
           !context_failed(context);
}

void topology_free(struct context *context, struct topology *topology)
{
    vec_free(context, &topology->nodes);
    vec_free(context, &topology->memory);
}

s32 topology_node_at(const struct topology *topology, u64 physical_address)
{
    for (size_t low = 0, high = topology->memory.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct memory_range *range = &topology->memory.items[middle];
        if (physical_address < range->start)
            high = middle;
        else if (physical_address >= range->end)
            low = middle + 1;
        else
            return (s32)range->node;
    }
    return -1;
}
