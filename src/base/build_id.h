// The hash that a linker stamps on a binary, by which recordings and files are matched.
#pragma once

#include "base/basics.h"

// A recording holds at most 20 bytes, so longer ids are cut to that.
#define BUILD_ID_MOST 20
#define BUILD_ID_TEXT_SIZE (2 * BUILD_ID_MOST + 1)

struct build_id {
    u8 size;                 // 0 if unknown
    u8 bytes[BUILD_ID_MOST]; // zero beyond `size`
};

static inline struct build_id build_id_from(const void *bytes, size_t size)
{
    struct build_id id = {.size = (u8)(bytes ? MIN(size, (size_t)BUILD_ID_MOST) : 0)};
    if (id.size)
        memcpy(id.bytes, bytes, id.size);
    return id;
}

// Old recordings pad short ids with zeros and give no size, so the sizes need not agree.
static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return !a->size == !b->size && memcmp(a->bytes, b->bytes, BUILD_ID_MOST) == 0;
}

static inline const char *build_id_text(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
    for (size_t i = 0; i < id->size; i++) {
        text[2 * i] = "0123456789abcdef"[id->bytes[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[id->bytes[i] & 15];
    }
    text[2 * (size_t)id->size] = '\0';
    return text;
}
