// The fields of a sample's line that come from its extras.
#pragma once

#include "output/script_line.h"

struct branch_flags {
    bool is_mispredicted, is_predicted, is_in_transaction, is_abort;
    unsigned cycles, kind, speculation;
};

// Reads the last word of a branch's entry. The extended kinds follow the others.
struct branch_flags script_read_branch_flags(struct cursor *entry);

// Those before the ip or call chain, and those after, which end the line.
void script_append_before_code(const struct script_line *line, const struct sample_extras *extras,
                               struct text *text);
void script_append_after_code(const struct script_line *line, const struct sample_extras *extras,
                              struct text *text);
