// The figures of a row, as text. A column has a slot for each event of the table, or else for each
// kind of memory access.
#pragma once

#include "tui/study.h"

struct figure_text {
    char text[32];
    enum style style;
};

unsigned figure_slot_count(const struct study *study, const struct column *column);
struct figure_text figure_in_slot(const struct study *study, const struct column *column,
                                  const u64 *figures, unsigned slot);
// For a column of accesses. Null if the table has none.
const char *figure_slot_name(const struct study *study, const struct column *column, unsigned slot);
