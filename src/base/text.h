// A growing string of bytes. Appending reports nothing: if memory runs out the context fails and
// the bytes are dropped, and a failed context writes no output.
#pragma once

#include "base/budget.h"

struct text {
    struct context *context;
    char *bytes; // not NUL-terminated: see text_string()
    size_t length, capacity;
    enum memory_kind kind;
};

static inline struct text text_empty(struct context *context)
{
    return (struct text){.context = context};
}

// The text stays usable, and empty.
void text_free(struct text *text);
#define SCOPED_TEXT __attribute__((cleanup(text_free))) struct text

bool text_grow(struct text *text, size_t extra);

// Room for `extra` more bytes, or null. Write there, then call text_commit().
static inline char *text_reserve(struct text *text, size_t extra)
{
    if (UNLIKELY(extra >= text->capacity - text->length) && !text_grow(text, extra))
        return NULL;
    return text->bytes + text->length;
}

static inline void text_commit(struct text *text, const char *end)
{
    text->length = (size_t)(end - text->bytes);
}

static inline void text_append(struct text *text, const void *bytes, size_t size)
{
    char *room = size ? text_reserve(text, size) : NULL;
    if (room) {
        memcpy(room, bytes, size);
        text->length += size;
    }
}

static inline void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
    text_append(text, &character, 1);
}

// Does nothing for a count below one.
void text_repeat(struct text *text, char character, s64 count);

void text_format(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

// The length of the control character at the start of `name`: C0, DEL, or C1 in UTF-8. Else 0.
static inline size_t control_length(const u8 *name, size_t length)
{
    if (name[0] < 0x20 || name[0] == 0x7f)
        return 1;
    return name[0] == 0xc2 && length > 1 && name[1] >= 0x80 && name[1] < 0xa0 ? 2 : 0;
}

// Adds a name from a recording or a binary, with each control character written as \xNN so that
// it can neither break a line nor steer a terminal.
void text_add_printable(struct text *text, const char *name, size_t length);

// The text with a NUL after it, valid until it next changes.
const char *text_string(struct text *text);
