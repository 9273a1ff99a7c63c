// The Go runtime makes up return addresses and switches stacks, and its tables say neither.
#pragma once

#include "object/unwind/table.h"

bool go_is_runtime_in(const struct elf *elf);

// Corrects the rule at a return address, which lies `depth` bytes into its function (0 if that is
// not known).
void go_correct_rule(const struct unwind_table *table, struct blocks *blocks, u64 offset, u64 depth,
                     struct rule *rule);
