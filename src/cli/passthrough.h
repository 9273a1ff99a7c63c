// Hands the commands that we do not implement to the real perf.
#pragma once

#include "base/basics.h"

// All of perf's commands; ends with null.
extern const char *const perf_commands[];

bool is_perf_command(const char *name);

// Replaces this process with the real perf, giving it all of `argv`. `command` points at the
// command's name within it. Returns only on failure, having printed why.
void pass_to_perf(char **argv, char *const *command);
