// The opposite of a cursor: appends integers to a text, in either byte order.
#pragma once

#include "base/text.h"

struct encoder {
    struct text *text;
    bool swap; // the bytes are not in this machine's order
};

static inline void encode_u8(struct encoder encoder, u8 value)
{
    text_append(encoder.text, &value, sizeof value);
}

static inline void encode_u16(struct encoder encoder, u16 value)
{
    value = encoder.swap ? __builtin_bswap16(value) : value;
    text_append(encoder.text, &value, sizeof value);
}

static inline void encode_u32(struct encoder encoder, u32 value)
{
    value = encoder.swap ? __builtin_bswap32(value) : value;
    text_append(encoder.text, &value, sizeof value);
}

static inline void encode_u64(struct encoder encoder, u64 value)
{
    value = encoder.swap ? __builtin_bswap64(value) : value;
    text_append(encoder.text, &value, sizeof value);
}

// A u64 if `is_wide`, else a u32.
static inline void encode_word(struct encoder encoder, u64 value, bool is_wide)
{
    if (is_wide)
        encode_u64(encoder, value);
    else
        encode_u32(encoder, (u32)value);
}

static inline void encode_uleb(struct encoder encoder, u64 value)
{
    for (; value >= 0x80; value >>= 7)
        encode_u8(encoder, (u8)(value | 0x80));
    encode_u8(encoder, (u8)value);
}

static inline void encode_sleb(struct encoder encoder, s64 value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        encode_u8(encoder, (u8)(value | 0x80));
    encode_u8(encoder, value & 0x7f);
}

// `length` bytes, then zeros up to `size`.
static inline void encode_padded(struct encoder encoder, const void *bytes, size_t length,
                                 size_t size)
{
    text_append(encoder.text, bytes, length);
    text_repeat(encoder.text, '\0', (s64)(size - length));
}
