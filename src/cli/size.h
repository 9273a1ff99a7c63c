// Sizes as people write them. Every unit is a power of 1024.
#pragma once

#include "base/basics.h"

// Accepts 65536, 64M, 64MiB, 64mb, 1.5g and the like, up to terabytes.
MUST_CHECK bool size_parse(const char *text, u64 *size);

struct size_text {
    char text[24];
};

// Rounded to a tenth of its unit, in a form that size_parse() accepts: 512, 64M, 1.5G.
struct size_text size_format(u64 size);
