// The program that shows long output on a terminal. A process runs at most one at a time.
#pragma once

#include "base/context.h"

#include <sys/types.h>

struct pager {
    const char *command; // null if there is none to start
    pid_t process;       // 0 unless it is running
    int descriptor;      // of the pipe to it, while it is running
};

// The pager that the environment asks for. It sets variables, so call it before threads start.
struct pager pager_choose(void);

// Returns false if there is no pager or it cannot start; then output should go to the terminal.
MUST_CHECK bool pager_start(struct pager *pager, struct context *context);

// Ends the pager's input and waits until the user leaves it, if it is running.
void pager_finish(struct pager *pager, struct context *context);
