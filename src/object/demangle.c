#include "object/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#define LONGEST_RESULT (64 * KIB)

struct sink {
    struct text *text;
    size_t most_length;
    jmp_buf escape;
};

static bool is_ascii(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] & 0x80)
            return false;
    return true;
}

// Back-references let a short name expand without end, and the only way to stop a demangler is to
// jump out of it. That leaks nothing, except while it prints a Rust identifier beyond ASCII.
static void receive(const char *bytes, size_t size, void *argument)
{
    struct sink *sink = argument;
    text_append(sink->text, bytes, size);
    if (sink->text->length > sink->most_length && is_ascii(bytes, size))
        longjmp(sink->escape, 1);
}

typedef int demangler(const char *name, int options, demangle_callbackref receive, void *argument);

static bool run(demangler *demangle_with, const char *name, int options, struct text *text)
{
    size_t length = text->length;
    struct sink sink;
    sink.text = text;
    sink.most_length = length + LONGEST_RESULT;
    if (setjmp(sink.escape) == 0)
        if (demangle_with(name, options, receive, &sink) && text->length > length)
            return true;
    text->length = length;
    return false;
}

bool demangle(const char *name, enum name_style style, struct text *text)
{
    if (style == NAME_RAW || name[0] != '_')
        return false;
    // A legacy Rust name is a C++ name whose last part is "h" and 16 hex digits.
    bool may_be_rust = name[1] == 'R' || (starts_with(name, "_ZN") && strstr(name, "17h"));
    if (may_be_rust && run(rust_demangle_callback, name, 0, text))
        return true;
    int options = style == NAME_WITH_PARAMETERS ? DMGL_PARAMS | DMGL_ANSI : 0;
    return (name[1] == 'Z' || starts_with(name, "_GLOBAL_")) &&
           run(cplus_demangle_v3_callback, name, options, text);
}
