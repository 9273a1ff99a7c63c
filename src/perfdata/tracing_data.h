// The section that holds the kernel's descriptions of the recorded tracepoints.
#pragma once

#include "perfdata/recording.h"

// Valid only during the visit.
struct tracepoint_format {
    u64 id; // an event's config
    const char *system;
    struct record_text name;
    struct record_text text; // the whole `format` file
};

void tracing_data_each_format(const struct recording *recording,
                              void (*visit)(void *, const struct tracepoint_format *),
                              void *argument);

// Appends "system:name", made printable, if the section describes this tracepoint.
void tracing_data_append_name(const struct recording *recording, u64 id, struct text *text);
