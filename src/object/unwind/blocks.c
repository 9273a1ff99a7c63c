#include "object/unwind/blocks.h"

#include "base/hash.h"

#define WAYS 4

struct block_tag {
    u64 key, number, last_use;
};

bool blocks_init(struct blocks *blocks, struct context *context, size_t size)
{
    u32 count = (u32)MAX(size / (BLOCK_SIZE + sizeof(struct block_tag)) / WAYS, 1) * WAYS;
    *blocks = (struct blocks){.context = context, .count = count, .joined.kind = MEMORY_DEBUG};
    blocks->tags = mem_alloc_array(context, MEMORY_DEBUG, count, sizeof *blocks->tags);
    blocks->bytes = mem_resize(context, MEMORY_DEBUG, NULL, count * BLOCK_SIZE);
    return blocks->tags && blocks->bytes;
}

void blocks_deinit(struct blocks *blocks)
{
    mem_free(blocks->context, blocks->tags);
    mem_free(blocks->context, blocks->bytes);
    vec_free(blocks->context, &blocks->joined);
}

static const u8 *get_block(struct blocks *blocks, const struct span *span, u64 number)
{
    size_t first = ((u64)hash_pair(span->key, number) * (blocks->count / WAYS) >> 32) * WAYS;
    size_t oldest = first;
    for (size_t i = first; i < first + WAYS; i++) {
        struct block_tag *tag = &blocks->tags[i];
        if (tag->key == span->key && tag->number == number) {
            tag->last_use = ++blocks->clock;
            return blocks->bytes + i * BLOCK_SIZE;
        }
        if (tag->last_use < blocks->tags[oldest].last_use)
            oldest = i;
    }
    u8 *bytes = blocks->bytes + oldest * BLOCK_SIZE;
    u64 offset = number * BLOCK_SIZE;
    blocks->tags[oldest].key = 0;
    if (!region_read(span->region, bytes, MIN(BLOCK_SIZE, span->region.size - offset), offset))
        return NULL;
    blocks->tags[oldest] = (struct block_tag){span->key, number, ++blocks->clock};
    return bytes;
}

static const u8 *join_blocks(struct blocks *blocks, const struct span *span, u64 offset,
                             size_t size)
{
    if (!vec_reserve(blocks->context, &blocks->joined, size))
        return NULL;
    u8 *joined = blocks->joined.items;
    if (size > BLOCK_SIZE)
        return region_read(span->region, joined, size, offset) ? joined : NULL;
    for (size_t done = 0, part; done < size; done += part, offset += part) {
        const u8 *block = get_block(blocks, span, offset / BLOCK_SIZE);
        if (!block)
            return NULL;
        part = MIN(size - done, BLOCK_SIZE - offset % BLOCK_SIZE);
        memcpy(joined + done, block + offset % BLOCK_SIZE, part);
    }
    return joined;
}

struct cursor blocks_read(struct blocks *blocks, const struct span *span, u64 offset, size_t size)
{
    if (offset >= span->region.size)
        return cursor_over(NULL, 0, span->swap);
    size = MIN(size, span->region.size - offset);
    size_t within = offset % BLOCK_SIZE;
    if (size > BLOCK_SIZE - within) {
        const u8 *joined = join_blocks(blocks, span, offset, size);
        return cursor_over(joined, joined ? size : 0, span->swap);
    }
    const u8 *block = get_block(blocks, span, offset / BLOCK_SIZE);
    return cursor_over(block ? block + within : NULL, block ? size : 0, span->swap);
}
