// Finds programs on PATH.
#pragma once

#include "base/basics.h"

#include <limits.h>

// Gives each executable of that name in turn. `*rest` starts as null.
bool next_program(const char *name, const char **rest, char path[static PATH_MAX]);
