// The fields that show the code at a sample's ip: its instruction, and its line of source. Samples
// must come in order, from one thread at a time.
#pragma once

#include "output/script_fields.h"
#include "resolve/frames.h"

struct script_code;

// `symfs` may be null. Null if the context failed.
struct script_code *script_code_create(struct context *context, struct locator *locator,
                                       const char *symfs);
// Accepts null.
void script_code_destroy(struct script_code *code);

void script_code_append_instruction(struct script_code *code, field_set fields,
                                    const struct frame *ip, struct text *text);

// Appends a whole line, unless it is unknown or the thread's previous sample had the same one.
void script_code_append_source(struct script_code *code, s32 tid, const struct frame *ip,
                               struct text *text);
