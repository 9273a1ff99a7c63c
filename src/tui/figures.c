#include "tui/figures.h"

#include <inttypes.h>
#include <stdio.h>

static unsigned first_kind(const struct column *column)
{
    return column->figure - FIGURE_COUNT - MEASURE_ACCESSES;
}

// As a set.
static unsigned kinds_from_slot(const struct study *study, const struct column *column,
                                unsigned slot)
{
    unsigned kinds =
        study_table(study)->access_kinds >> first_kind(column) & ((1U << MOST_ACCESS_KINDS) - 1);
    while (slot--)
        kinds &= kinds - 1;
    return kinds;
}

unsigned figure_slot_count(const struct study *study, const struct column *column)
{
    return column_is_of_accesses(column)
               ? (unsigned)MAX(__builtin_popcount(kinds_from_slot(study, column, 0)), 1)
               : (unsigned)study_table(study)->events.count;
}

const char *figure_slot_name(const struct study *study, const struct column *column, unsigned slot)
{
    unsigned kinds = kinds_from_slot(study, column, slot);
    return kinds ? access_kind_name(first_kind(column) / MOST_ACCESS_KINDS,
                                    (unsigned)__builtin_ctz(kinds))
                 : NULL;
}

struct figure_text figure_in_slot(const struct study *study, const struct column *column,
                                  const u64 *figures, unsigned slot)
{
    bool is_of_accesses = column_is_of_accesses(column);
    unsigned kinds = is_of_accesses ? kinds_from_slot(study, column, slot) : 0;
    unsigned event = is_of_accesses ? 0 : slot, kind = kinds ? (unsigned)__builtin_ctz(kinds) : 0;
    u64 value = figures[row_figure(study->rows, event, column->figure + kind)];
    struct figure_text figure = {.style = STYLE_PLAIN};
    if (column->is_percentage || is_of_accesses) {
        double share = study_share(study, event, value);
        figure.style = style_of_share(share);
        snprintf(figure.text, sizeof figure.text, "%.2f%%", share);
    } else if (column->is_mean) {
        snprintf(figure.text, sizeof figure.text, "%.1f",
                 row_mean(study->rows, figures, event, column));
    } else {
        snprintf(figure.text, sizeof figure.text, "%" PRIu64, value);
    }
    return figure;
}
