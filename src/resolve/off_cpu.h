// A sample of `perf record --off-cpu` is written on behalf of a thread that waited, and has that
// thread, the time and the call chain in its raw data. It is rewritten as an ordinary sample, so
// that nothing else needs to know.
#pragma once

#include "perfdata/record.h"

// Only `bytes.context` needs setting. It must outlive the batches that hold its records.
struct off_cpu_rewriter {
    struct text bytes;
    VEC(struct event *) layouts;
};

void off_cpu_rewriter_free(struct off_cpu_rewriter *rewriter);

// `rewritten` lasts until the next call, and its event only describes the new layout. False if the
// sample is malformed or the context failed.
MUST_CHECK bool off_cpu_rewrite(struct off_cpu_rewriter *rewriter, const struct record *record,
                                struct record *rewritten);
