// The columns that a report can have: figures, and the keys that tell its rows apart.
#pragma once

#include "analysis/profile.h"

// What a row stands for. Members that no column tells apart are zero.
struct row_key {
    struct circumstances circumstances; // `event` is the number of the row's table
    u32 dso, file;                      // strings; the file + 1, and 0 if unknown
    struct place place;
};

// A row has these for each event of its table.
enum figure {
    FIGURE_PERIOD,
    FIGURE_CHILDREN, // the period of all samples with the row in their stack
    FIGURE_SAMPLES,
    FIGURE_COUNT,
};

struct column {
    const char *name, *heading;
    unsigned least_width;
    // For a figure.
    enum figure figure;
    bool is_percentage;
    // For a key. `describe` appends the cell, and bytes that sort as the key should.
    unsigned details;
    void (*describe)(struct places *places, const struct row_key *key, struct text *cell,
                     struct text *order);
    bool pads_when_last;
};

static inline bool column_is_key(const struct column *column)
{
    return column->describe;
}

// Null, with the context failed, if there is no such column. `option` is for the message.
const struct column *column_find(struct context *context, const char *name, size_t length,
                                 const char *option);
// The symbol with its address and the source of its table, for -v.
extern const struct column verbose_symbol_column;

// For a name that is known to be there.
const struct column *column_named(const char *name);

// Append bytes that sort as the value does.
void order_by_number(struct text *order, u64 number);
void order_by_text(struct text *order, const char *text);
// Orders places that nothing else does, by what does not depend on timing.
void order_by_place(const struct places *places, const struct place *place, struct text *order);
