// The parts of table.h that differ for generated code, where each function has its own .eh_frame.
#pragma once

#include "object/unwind/table.h"

void generated_compile(const struct unwind_table *table, struct cfi_reader *reader, u64 offset,
                       bool is_return_address, struct rule *rule);

struct code_view generated_code_at(const struct unwind_table *table, u64 offset);
