// The text of a tracepoint's sample, as the kernel's format for it prescribes: script's `trace`.
//
// libtraceevent does the formatting. It allocates outside the budget, so it is given only the
// formats of the recorded events, and is never called for a recording that has none.
#pragma once

#include "perfdata/recording.h"
#include "perfdata/sample.h"

struct tracepoints;

// Names the kernel addresses that formats print with %ps and %pS.
struct kernel_namer {
    // Appends the name of the symbol that holds `address` and sets `start`, or returns false.
    // Calls come from the threads that append, one at a time.
    bool (*find)(void *argument, u64 address, struct text *name, u64 *start);
    void *argument;
};

// With a null `namer`, addresses stay numbers. Null if the context failed. libtraceevent's parser
// keeps its state in globals, so only one thread in the process may be in this call at a time.
struct tracepoints *tracepoints_create(struct recording *recording,
                                       const struct kernel_namer *namer);
// Accepts null.
void tracepoints_destroy(struct tracepoints *tracepoints);

// Appends the text for a sample's raw data, with no newline after it. Gives nothing for an event
// that is not a tracepoint, and a warning instead if the format or the data is missing or damaged.
// Any thread may call it.
void tracepoints_append(struct tracepoints *tracepoints, const struct event *event,
                        const struct sample *sample, struct cursor raw, struct text *text);

// One of an event's own fields, which leave out those common to all. It lasts as long as the set.
struct tracepoint_field {
    const char *name;
    unsigned size;
    bool is_string;
    void *description; // the library's
};

// Finds the field that has the name or, if that is null, the number, counting from 0.
bool tracepoints_find_field(struct tracepoints *tracepoints, const struct event *event,
                            const char *name, unsigned number, struct tracepoint_field *field);
// Appends the field's value in a sample's raw data; nothing if that does not fit the format.
void tracepoints_append_field(struct tracepoints *tracepoints, const struct event *event,
                              struct cursor raw, const struct tracepoint_field *field,
                              struct text *text);
