#include "base/arena.h"

// Chunks grow with the arena, from one that suits a few names to one that suits a large table.
#define SMALLEST_CHUNK (1 * KIB)
#define LARGEST_CHUNK (64 * KIB)
#define ALLOCATOR_HEADER 16

struct arena_chunk {
    struct arena_chunk *next;
    u64 bytes[];
};

void *arena_alloc(struct context *context, struct arena *arena, size_t size)
{
    size = round_up(add_saturating(size, 8) - 8, 8);
    if (UNLIKELY(size > arena->left || !arena->next)) {
        size_t usual = CLAMP(round_up(arena->size, KIB), SMALLEST_CHUNK, LARGEST_CHUNK);
        size_t needed = add_saturating(size, sizeof(struct arena_chunk));
        size_t chunk_size = MAX(usual - ALLOCATOR_HEADER, needed);
        struct arena_chunk *chunk = mem_resize(context, arena->kind, NULL, chunk_size);
        if (!chunk)
            return NULL;
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = (char *)chunk->bytes;
        arena->left = chunk_size - sizeof *chunk;
        arena->size += chunk_size;
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

char *arena_copy_text(struct context *context, struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(context, arena, length + 1);
    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

void arena_free(struct context *context, struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *next = arena->chunks->next;
        mem_free(context, arena->chunks);
        arena->chunks = next;
    }
    *arena = (struct arena){.kind = arena->kind};
}
