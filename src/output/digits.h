// Numbers as text, without printf. Each writes at `at`, pads on the left to a `width` of at most
// 16, and returns the end. They may scribble beyond it, so the caller provides room for 32 bytes.
#pragma once

#include "base/basics.h"

static ALWAYS_INLINE char *put_decimal(char *at, u64 value, unsigned width, char pad)
{
    unsigned count = 1;
    for (u64 bound = 10; count < 20 && value >= bound; bound *= 10)
        count++;
    memset(at, pad, 16);
    char *end = at + MAX(count, width), *digit = end;
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--digit = (char)('0' + pair % 10);
        *--digit = (char)('0' + pair / 10);
    }
    *--digit = (char)('0' + value % 10);
    if (value >= 10)
        *--digit = (char)('0' + value / 10);
    return end;
}

static ALWAYS_INLINE char *put_signed(char *at, s32 value, unsigned width)
{
    if (LIKELY(value >= 0))
        return put_decimal(at, (u64)value, width, ' ');
    char *end = put_decimal(at + 1, (u64) - (s64)value, width ? width - 1 : 0, ' ');
    *at = ' ';
    while (at[1] == ' ')
        at++;
    *at = '-';
    return end;
}

// Eight hexadecimal digits, in the order that they go into memory.
static ALWAYS_INLINE u64 hex_digits(u32 value)
{
    u64 spread = value;
    spread = (spread | spread << 16) & 0x0000ffff0000ffffULL;
    spread = (spread | spread << 8) & 0x00ff00ff00ff00ffULL;
    spread = (spread | spread << 4) & 0x0f0f0f0f0f0f0f0fULL;
    u64 is_letter = (spread + 0x0606060606060606ULL) >> 4 & 0x0101010101010101ULL;
    spread += 0x3030303030303030ULL + is_letter * ('a' - '0' - 10);
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? spread : __builtin_bswap64(spread);
}

static ALWAYS_INLINE char *put_hex(char *at, u64 value, unsigned width)
{
    unsigned count = (unsigned)(67 - __builtin_clzll(value | 1)) / 4;
    memset(at, ' ', 16);
    at += width > count ? width - count : 0;
    value <<= 64 - 4 * count;
    u64 digits = hex_digits((u32)(value >> 32));
    memcpy(at, &digits, 8);
    if (count > 8) {
        digits = hex_digits((u32)value);
        memcpy(at + 8, &digits, 8);
    }
    return at + count;
}

static ALWAYS_INLINE char *put_bytes(char *at, const void *bytes, size_t size)
{
    memcpy(at, bytes, size);
    return at + size;
}

#define PUT_LITERAL(at, literal) put_bytes(at, literal, sizeof(literal) - 1)
