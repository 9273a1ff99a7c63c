// Remembers the strings lately read for a table, in a fixed amount of memory, since each costs
// several scattered reads. Any thread may use it.
#pragma once

#include "base/text.h"
#include "object/dwarf/table.h"

struct dwarf_memo;

// Room for about `count` strings in `bytes` bytes, or less if memory is short. Null if the builder
// gave up.
struct dwarf_memo *dwarf_memo_create(struct table_builder *builder, size_t count, size_t bytes);
// Accepts null.
void dwarf_memo_destroy(struct context *context, struct dwarf_memo *memo);

// Appends what is remembered under `key`, and gives the number that was stored with it.
bool dwarf_memo_recall(struct dwarf_memo *memo, u64 key, struct text *text, u64 *note);
// Remembers the end of `text`, from `start` on.
void dwarf_memo_store(struct dwarf_memo *memo, u64 key, const struct text *text, size_t start,
                      u64 note);
