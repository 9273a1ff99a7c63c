// Calls 1,000 functions at random, eight deep, so that no two samples have the same stack.
#include "workload.h"

enum {
    FUNCTIONS = 1000,
    DEPTH = 8
};

typedef uint64_t step(uint64_t state, unsigned depth);
static step *const steps[FUNCTIONS];

// The addition keeps the call from being a tail call, and the functions from being merged.
#define DEFINE(n)                                                                                  \
    static uint64_t step_##n(uint64_t state, unsigned depth)                                       \
    {                                                                                              \
        for (unsigned turns = depth > 0 ? 1 : 4000; turns > 0; turns--)                            \
            state = scramble(state);                                                               \
        return depth > 0 ? n + steps[state % FUNCTIONS](state, depth - 1) : state;                 \
    }
#define NAME(n) step_##n,

THOUSAND(DEFINE)
static step *const steps[FUNCTIONS] = {THOUSAND(NAME)};

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    uint64_t state = 1;
    for (clock_t deadline = deadline_after(argv[1]); clock() < deadline;)
        for (unsigned turn = 0; turn < FUNCTIONS; turn++)
            state = steps[turn](state, DEPTH - 1);
    return state == 0;
}
