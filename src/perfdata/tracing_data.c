#include "perfdata/tracing_data.h"

#include "perfdata/features.h"

#define MAGIC "\x17\x08\x44tracing"

static struct cursor take_sized(struct cursor *cursor)
{
    u64 size = cursor_u64(cursor);
    return cursor_take(cursor, size);
}

// The rest of the first line that contains `label`.
static struct record_text value_after(struct record_text text, const char *label)
{
    const char *found = memmem(text.bytes, text.length, label, strlen(label));
    if (!found)
        return (struct record_text){"", 0};
    const char *start = found + strlen(label), *end = text.bytes + text.length;
    const char *newline = memchr(start, '\n', (size_t)(end - start));
    return (struct record_text){start, (size_t)((newline ? newline : end) - start)};
}

static void visit_system(struct cursor *body, const char *system,
                         void (*visit)(void *, const struct tracepoint_format *), void *argument)
{
    for (u32 count = cursor_u32(body); count && !body->overrun; count--) {
        struct tracepoint_format format = {.system = system};
        format.text = record_text_at(take_sized(body));
        format.name = value_after(format.text, "name: ");
        struct record_text id = value_after(format.text, "ID: ");
        for (size_t i = 0; i < id.length; i++)
            format.id = format.id * 10 + (u64)(id.bytes[i] - '0');
        if (id.length)
            visit(argument, &format);
    }
}

void tracing_data_each_format(const struct recording *recording,
                              void (*visit)(void *, const struct tracepoint_format *),
                              void *argument)
{
    SCOPED_TEXT buffer = text_empty(recording->context);
    struct cursor body = feature_load(recording, FEATURE_TRACING_DATA, &buffer);
    const void *magic = cursor_bytes(&body, strlen(MAGIC));
    if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
        return;
    cursor_string(&body); // version
    body.swap = (cursor_u8(&body) != 0) != HOST_IS_BIG_ENDIAN;
    cursor_skip(&body, 1 + 4);    // sizes of a long and of a page
    for (int i = 0; i < 2; i++) { // header_page and header_event
        cursor_string(&body);
        take_sized(&body);
    }
    visit_system(&body, "ftrace", visit, argument);
    for (u32 count = cursor_u32(&body); count && !body.overrun; count--)
        visit_system(&body, cursor_string(&body), visit, argument);
}

struct name_search {
    u64 id;
    struct text *text; // null once the name is found
};

static void append_if_sought(void *argument, const struct tracepoint_format *format)
{
    struct name_search *search = argument;
    if (format->id != search->id || !search->text)
        return;
    text_add_printable(search->text, format->system, strlen(format->system));
    text_add_char(search->text, ':');
    text_add_recorded(search->text, format->name);
    search->text = NULL;
}

void tracing_data_append_name(const struct recording *recording, u64 id, struct text *text)
{
    tracing_data_each_format(recording, append_if_sought, &(struct name_search){id, text});
}
