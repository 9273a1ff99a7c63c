// Makes a tracepoint's format fit for libtraceevent, whose parser expects what a kernel of its own
// age wrote and can crash on anything else.
#pragma once

#include "perfdata/tracing_data.h"

// A function of an address and a length that the text may call. The caller provides it.
#define PRINT_BYTES "print_bytes"

// Fills the empty `text` with what to parse. False if the fields are not described as a kernel
// would. An unsound print statement is left out, so that samples show their bare fields.
MUST_CHECK bool tracepoint_format_prepare(const struct tracepoint_format *format,
                                          unsigned long_size, struct text *text);
