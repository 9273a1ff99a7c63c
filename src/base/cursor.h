// The bounds-checked reader through which all untrusted bytes pass.
//
// A read past the end gives zero, moves to the end and sets `overrun`, so a parser can read a whole
// structure and check once. Nothing needs to be aligned.
#pragma once

#include "base/basics.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct cursor {
    const u8 *at, *end;
    // Flags, but wide enough to leave no padding, which would keep a cursor out of registers.
    u32 swap; // the bytes are not in this machine's order
    u32 overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size, bool swap)
{
    return (struct cursor){
        .at = bytes, .end = size ? (const u8 *)bytes + size : bytes, .swap = swap};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_set_overrun(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->overrun = true;
}

// The next `size` bytes, or null if there are not that many.
static inline const void *cursor_bytes(struct cursor *cursor, u64 size)
{
    if (UNLIKELY(size > cursor_left(cursor))) {
        cursor_set_overrun(cursor);
        return NULL;
    }
    const u8 *bytes = cursor->at;
    if (size)
        cursor->at += size;
    return bytes;
}

static inline void cursor_skip(struct cursor *cursor, u64 size)
{
    cursor_bytes(cursor, size);
}

// A cursor over the next `size` bytes. If there are not that many, it is empty and overrun.
static inline struct cursor cursor_take(struct cursor *cursor, u64 size)
{
    bool fits = size <= cursor_left(cursor);
    struct cursor part = cursor_over(cursor->at, fits ? size : 0, cursor->swap);
    part.overrun = !fits;
    cursor_skip(cursor, size);
    return part;
}

// As cursor_take(), for `count` items of `size` bytes.
static inline struct cursor cursor_take_array(struct cursor *cursor, u64 count, u64 size)
{
    u64 total;
    return cursor_take(cursor, __builtin_mul_overflow(count, size, &total) ? UINT64_MAX : total);
}

// A copy of the cursor, `offset` bytes further on.
static inline struct cursor cursor_ahead(struct cursor cursor, u64 offset)
{
    cursor_skip(&cursor, offset);
    return cursor;
}

#define DEFINE_CURSOR_READ(type, swapped)                                                          \
    static ALWAYS_INLINE type cursor_##type(struct cursor *cursor)                                 \
    {                                                                                              \
        type value;                                                                                \
        if (UNLIKELY(cursor_left(cursor) < sizeof value)) {                                        \
            cursor_set_overrun(cursor);                                                            \
            return 0;                                                                              \
        }                                                                                          \
        memcpy(&value, cursor->at, sizeof value);                                                  \
        cursor->at += sizeof value;                                                                \
        return UNLIKELY(cursor->swap) ? (swapped) : value;                                         \
    }
DEFINE_CURSOR_READ(u8, (u8)value)
DEFINE_CURSOR_READ(u16, __builtin_bswap16(value))
DEFINE_CURSOR_READ(u32, __builtin_bswap32(value))
DEFINE_CURSOR_READ(u64, __builtin_bswap64(value))

// A u64 if `is_wide`, else a u32.
static inline u64 cursor_word(struct cursor *cursor, bool is_wide)
{
    return is_wide ? cursor_u64(cursor) : cursor_u32(cursor);
}

static inline u64 cursor_uleb(struct cursor *cursor)
{
    u64 value = 0;
    for (unsigned shift = 0;; shift += shift < 64 ? 7 : 0) {
        u8 byte = cursor_u8(cursor);
        if (shift < 64)
            value |= (u64)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
}

static inline s64 cursor_sleb(struct cursor *cursor)
{
    const u8 *start = cursor->at;
    u64 value = cursor_uleb(cursor), bits = 7 * (u64)(cursor->at - start);
    if (bits && bits < 64 && value >> (bits - 1))
        value |= UINT64_MAX << bits;
    return (s64)value;
}

// A NUL-terminated string, or "" with `overrun` set if it has no end.
static inline const char *cursor_string(struct cursor *cursor)
{
    const u8 *nul = cursor_left(cursor) ? memchr(cursor->at, 0, cursor_left(cursor)) : NULL;
    if (!nul) {
        cursor_set_overrun(cursor);
        return "";
    }
    return cursor_bytes(cursor, (u64)(nul + 1 - cursor->at));
}
