#include "tui/curses_library.h"

#include <dlfcn.h>

bool curses_load(struct curses *curses)
{
    void *library = dlopen(CURSES_LIBRARY, RTLD_LAZY);
    bool is_whole = library && (curses->window = dlsym(library, "stdscr"));
#define FIND_FUNCTION(name)                                                                        \
    is_whole = is_whole && (curses->name = (__typeof__(name) *)dlsym(library, #name));
    CURSES_FUNCTIONS(FIND_FUNCTION)
#undef FIND_FUNCTION
    return is_whole;
}

const char *curses_capability(const struct curses *curses, const char *name)
{
    const char *value = curses->tigetstr(name);
    return value && value != (char *)-1 ? value : "";
}
