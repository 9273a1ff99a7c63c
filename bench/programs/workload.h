// What the recorded programs share. Each takes its running time, in seconds of CPU, first.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static inline clock_t deadline_after(const char *seconds)
{
    return clock() + (clock_t)(strtod(seconds, NULL) * CLOCKS_PER_SEC);
}

static inline uint64_t scramble(uint64_t state)
{
    state ^= state << 13;
    state ^= state >> 7;
    return state ^ (state << 17);
}
