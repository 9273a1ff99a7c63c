// The text of one sample or record, as `perf script` prints it.
#pragma once

#include "output/script_fields.h"
#include "resolve/name_cache.h"

struct tracepoints;

struct script_style {
    bool shows_nanoseconds;
    bool shows_chain_offsets; // file offsets rather than addresses in call chains
    size_t event_name_width;
    struct tracepoints *tracepoints;
};

// A frame with its names, which are null if no field needs them.
struct named_frames {
    const struct frame *frames;
    const struct frame_names *const *names;
    size_t count;
};

struct script_line {
    const struct script_style *style;
    field_set fields;
    const struct event *event;
    const struct task_view *task;
    const struct sample *sample; // for another record, only the stamp and `misc` are set
    u32 record_type;
    bool has_chain;
    struct named_frames code;  // the call chain, or else the ip
    struct named_frames data;  // the sampled address, if it is worth naming
    size_t *data_source_width; // the widest so far, so such lines must be made in order
};

void script_append_sample(const struct script_line *line, struct text *text);
// The fields that come before the text of another record.
void script_append_record_start(const struct script_line *line, struct text *text);
