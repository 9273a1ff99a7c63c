#include "object/demangle.h"

#include "base/context.h"
#include "base/input_limits.h"
#include "base/workers.h"
#include "object/demangle_java.h"
#include "object/demangle_ocaml.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#define STACK_AT_HAND (400 * KIB) // of a worker's 512
#define STACK_MARGIN (128 * KIB)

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
    sink.most_length = length + LONGEST_DEMANGLED_NAME;
    if (setjmp(sink.escape) == 0)
        if (demangle_with(name, options, receive, &sink) && text->length > length)
            return true;
    text->length = length;
    return false;
}

// The most stack that the C++ demangler can use, from measurements of its worst cases. It keeps 72
// bytes for each character and 16 for each pair of a template and a reference to a parameter, both
// of which it may count twice. Parsing recurses once a character, printing at most 1024 times.
static u64 stack_needed(const char *name)
{
    u64 length = strlen(name), pairs = length * length / 8;
    if (length > 160) {
        u64 templates = 0, references = 0;
        for (const char *at = name; *at; at++) {
            templates += *at == 'I';
            references += (*at == 'R' || *at == 'O') && (at[1] == 'T' || at[1] == 'S');
        }
        pairs = templates * references;
    }
    return 72 * length + 64 * pairs + MAX(128 * length, 360 * MIN(length, 1024U));
}

struct job {
    const char *name;
    int options;
    struct text *text;
    bool succeeded;
};

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->succeeded = run(cplus_demangle_v3_callback, job->name, job->options, job->text);
    return NULL;
}

static void run_on_own_stack(struct job *job, size_t size)
{
    struct context *context = job->text->context;
    if (!budget_try_charge(context, size)) {
        mem_fail(context, size);
        return;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, size + STACK_OVERHEAD);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run_job, job);
    if (error)
        context_fail(context, FAILURE_MEMORY,
                     "cannot start a thread to demangle a long name: %s; try --no-demangle",
                     error_text(error));
    else
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    budget_refund(context, size);
}

static bool demangle_cplus(const char *name, enum name_style style, struct text *text)
{
    // The library's own limit refuses every name of over 1024 characters.
    int options = style == NAME_WITH_PARAMETERS ? DMGL_PARAMS | DMGL_ANSI : 0;
    struct job job = {name, options | DMGL_NO_RECURSE_LIMIT, text, false};
    u64 stack = stack_needed(name);
    if (stack <= STACK_AT_HAND)
        run_job(&job);
    else if (stack <= LARGEST_DEMANGLING_STACK)
        run_on_own_stack(&job, round_up(stack + STACK_MARGIN, 64 * KIB));
    return job.succeeded;
}

bool demangle(const char *name, enum name_style style, struct text *text)
{
    if (style == NAME_RAW)
        return false;
    if (name[0] != '_')
        return demangle_ocaml(name, text) || demangle_java(name, text);
    // A legacy Rust name is a C++ name whose last part is "h" and 16 hex digits.
    bool may_be_rust = name[1] == 'R' || (starts_with(name, "_ZN") && strstr(name, "17h"));
    if (may_be_rust && run(rust_demangle_callback, name, 0, text))
        return true;
    return (name[1] == 'Z' || starts_with(name, "_GLOBAL_")) && demangle_cplus(name, style, text);
}
