// Draws the report's rows and call trees: only the lines that are in view.
#pragma once

#include "tui/outline.h"

struct table_view {
    struct outline *outline;
    struct scroll scroll;
    bool hides_headings;
    size_t keys_skipped;      // the first so many key columns are scrolled away
    int widths[MOST_COLUMNS]; // of the widest cell so far, so that columns hold still
};

// How many rows fit.
int table_view_height(const struct table_view *view);

// `argument` is the view.
void table_view_draw(void *argument);

// Appends a line as plain text, with nothing cut.
void table_view_append_line(struct table_view *view, struct line line, struct text *text);
