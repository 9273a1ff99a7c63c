// What every pane has around it, and the boxes that open over it.
#pragma once

#include "tui/pen.h"

// Draws a pane again, under a dialog.
struct backdrop {
    struct screen *screen;
    void (*draw)(void *pane);
    void *pane;
};

// Draws the pane, unless keys are waiting already, and reads one.
int show_and_read_key(struct backdrop backdrop);

// A key and what it does. A list ends with a null key; an empty one makes a heading.
struct key_help {
    const char *key, *purpose;
};

// Starts the top line with a badge. The caller goes on in STYLE_BAR.
struct pen draw_title(struct screen *screen, const char *badge);
// The bottom line. `note` is on its right, and may be null.
void draw_key_hints(struct screen *screen, const struct key_help *hints, const char *note);
// The line above that: a name, then where it is from if there is room, and a figure on the right.
void draw_detail_line(struct screen *screen, const char *name, const char *source,
                      const char *figure);
// Lines `top` to `top + height` show `shown` of `count` items, from `first` on.
void draw_scrollbar(struct screen *screen, int top, int height, u64 first, u64 shown, u64 count);
// `total` is 0 if it is unknown.
void draw_progress(struct screen *screen, const char *activity, u64 done, u64 total);

// A cursor in a list, and the first item in view.
struct scroll {
    u64 cursor, top;
};

// Applies a key that moves the cursor, or returns false.
bool scroll_by_key(struct scroll *scroll, int key, u64 count, int height);
// Brings the cursor into the list, and into view.
void scroll_settle(struct scroll *scroll, u64 count, int height);

struct choice {
    int key; // chooses it at once
    char label[256];
};

// Returns the key of what was chosen, or INPUT_NONE.
int dialog_choose(struct backdrop backdrop, const char *title, const struct choice *choices,
                  size_t count);
void dialog_help(struct backdrop backdrop, const struct key_help *keys);
void dialog_tell(struct backdrop backdrop, const char *title, const char *message);

struct entry_field {
    char text[256];
};

// Edits the field on the bottom line. `changed` is given the pane whenever typing pauses, and may
// be null. False if the user backs out, which empties the field.
bool dialog_ask(struct backdrop backdrop, const char *question, struct entry_field *field,
                void (*changed)(void *pane));
