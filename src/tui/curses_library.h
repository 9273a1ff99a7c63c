// ncurses, loaded when a screen is first opened so that other commands do not pay for it.
#pragma once

#include "base/basics.h"

#define NCURSES_NOMACROS 1
#define NCURSES_WIDECHAR 1
#include <curses.h>

// From term.h, whose macros would take hundreds of ordinary words.
struct term;
int setupterm(const char *name, int descriptor, int *error);
struct term *set_curterm(struct term *description);
int del_curterm(struct term *description);

#define CURSES_LIBRARY "libncursesw.so.6"

// clang-format off
#define CURSES_FUNCTIONS(X)                                                                        \
    X(alloc_pair) X(cbreak) X(clearok) X(curs_set) X(del_curterm) X(delscreen) X(endwin)           \
    X(getmaxx) X(getmaxy) X(has_colors) X(keypad) X(newpad) X(newterm) X(nodelay) X(noecho)        \
    X(nonl) X(resize_term) X(set_curterm) X(set_escdelay) X(setupterm) X(start_color) X(tigetnum)  \
    X(tigetstr) X(typeahead) X(use_default_colors) X(waddnwstr) X(wattr_set) X(werase)             \
    X(wget_wch) X(wmove) X(wrefresh)
// clang-format on

struct curses {
#define DECLARE_FUNCTION(name) __typeof__(name) *name;
    CURSES_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION
    WINDOW **window; // stdscr
};

// False if the library is not installed. It stays loaded.
bool curses_load(struct curses *curses);

// A capability of the open terminal, or "" if it has none.
const char *curses_capability(const struct curses *curses, const char *name);
