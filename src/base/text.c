#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void text_free(struct text *text)
{
    mem_free(text->context, text->bytes);
    text->bytes = NULL;
    text->length = text->capacity = 0;
}

bool text_grow(struct text *text, size_t extra)
{
    size_t needed = add_saturating(text->length + 1, extra);
    size_t capacity = MAX(needed, text->capacity + text->capacity / 2 + 112);
    char *bytes = mem_resize(text->context, text->kind, text->bytes, capacity);
    if (!bytes)
        return false;
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void text_repeat(struct text *text, char character, s64 count)
{
    char *room = count > 0 ? text_reserve(text, (size_t)count) : NULL;
    if (room) {
        memset(room, character, (size_t)count);
        text->length += (size_t)count;
    }
}

void text_format(struct text *text, const char *format, ...)
{
    size_t length = 0;
    char *room;
    while ((room = text_reserve(text, length))) {
        size_t left = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        length = (size_t)vsnprintf(room, left, format, arguments);
        va_end(arguments);
        if (length < left) {
            text->length += length;
            return;
        }
    }
}

// How many bytes, in whole words, are plainly printable ASCII.
static size_t plain_length(const char *name, size_t length)
{
    const u64 each = 0x0101010101010101ULL;
    size_t at = 0;
    for (u64 word; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, name + at, sizeof word);
        if ((word | (word - ' ' * each) | (word + each)) & 0x80 * each)
            break;
    }
    return at;
}

void text_add_printable(struct text *text, const char *name, size_t length)
{
    size_t copied = 0;
    for (size_t at = plain_length(name, length); at < length;) {
        size_t control = control_length((const u8 *)name + at, length - at);
        if (LIKELY(!control)) {
            at++;
            continue;
        }
        text_append(text, name + copied, at - copied);
        while (control--)
            text_format(text, "\\x%02x", (u8)name[at++]);
        copied = at;
    }
    if (copied < length)
        text_append(text, name + copied, length - copied);
}

const char *text_string(struct text *text)
{
    char *end = text_reserve(text, 0);
    if (!end)
        return "";
    *end = '\0';
    return text->bytes;
}
