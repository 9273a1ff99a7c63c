// Writes styled text along a line of the screen. Any bytes may be given: what is not a printable
// character is drawn as a substitute, and nothing is drawn outside the pen's span.
#pragma once

#include "base/text.h"
#include "tui/screen.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACCENT,
    STYLE_HEADING,
    STYLE_HOT,
    STYLE_WARM,
    STYLE_MILD,
    STYLE_KERNEL,
    STYLE_INLINED,
    STYLE_GENERATED,
    STYLE_SOURCE,
    STYLE_MATCH,
    STYLE_SELECTED,
    STYLE_BAR,
    STYLE_BAR_STRONG,
    STYLE_BADGE,
    STYLE_ALERT,
    STYLE_COUNT,
};

struct pen {
    struct screen *screen;
    int x, y;         // `x` may be left of `left`, for text that is scrolled
    int left, right;  // the span
    bool is_selected; // everything is in the selection's colours
    const char *mark; // null, or text to highlight wherever it occurs
};

static inline struct pen pen_at(struct screen *screen, int y)
{
    return (struct pen){.screen = screen, .y = y, .right = screen->width};
}

static inline int pen_room(const struct pen *pen)
{
    return MAX(pen->right - pen->x, 0);
}

// The first, or the second on a terminal that has only ASCII.
static inline const char *glyph(const struct screen *screen, const char *unicode, const char *ascii)
{
    return screen->has_unicode ? unicode : ascii;
}

struct look look_of(const struct screen *screen, enum style style);
enum style style_of_share(double percentage);

// In cells.
int text_width(const struct screen *screen, const char *text, size_t length);
// How many of the bytes fit in `width` cells.
size_t text_fitting(const struct screen *screen, const char *text, size_t length, int width);
// Case counts only if `wanted` has a capital. Null if it is not there.
const char *text_search(const char *text, const char *wanted);

struct numeral {
    char text[28];
};

// Such as "1,234,567".
struct numeral with_commas(u64 number);

// The style, unless the line is selected.
struct look pen_look(const struct pen *pen, enum style style);

void pen_write_as(struct pen *pen, struct look look, const char *text, size_t length);
void pen_write(struct pen *pen, enum style style, const char *text);
void pen_format(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
// Repeats a glyph up to column `x`.
void pen_fill(struct pen *pen, struct look look, const char *filler, int x);
void pen_pad(struct pen *pen, enum style style, int x);
// Writes at the right end of the span, which then ends before it.
void pen_write_last(struct pen *pen, enum style style, const char *text);

// Writes a name in at most `width` cells. A long one loses its template arguments, the deepest
// first, then its outer scopes or folders, and only then its end.
void pen_write_name(struct pen *pen, struct look look, const char *name, int width);

// A bar of `width` cells, filled by `fraction`.
void pen_write_gauge(struct pen *pen, enum style style, double fraction, int width);
