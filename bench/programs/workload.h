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

// THOUSAND(each) expands `each` for the numbers from 1000 to 1999.
// clang-format off
#define TEN(each, n) \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
    each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) \
    TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4) \
    TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define THOUSAND(each) \
    HUNDRED(each, 10) HUNDRED(each, 11) HUNDRED(each, 12) HUNDRED(each, 13) HUNDRED(each, 14) \
    HUNDRED(each, 15) HUNDRED(each, 16) HUNDRED(each, 17) HUNDRED(each, 18) HUNDRED(each, 19)
// clang-format on
