// libtraceevent trusts a sample's data and the format's expressions: it follows any offset, index
// or length, and divides by anything. This decides what it can be given.
#pragma once

#include "base/cursor.h"

struct tep_event;

enum tracepoint_verdict {
    TRACEPOINT_PRINTABLE,
    TRACEPOINT_FIELDS_ONLY, // the fields are sound, but the expressions over them may not be
    TRACEPOINT_DAMAGED,
};

enum tracepoint_verdict tracepoint_guard(struct tep_event *format, struct cursor raw);
