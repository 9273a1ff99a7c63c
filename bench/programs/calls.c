// Walks down 4,096 routes through 1,000 functions, up to 64 calls deep, as a server's requests do.
#include "workload.h"

enum {
    FUNCTIONS = 1000,
    ROUTES = 4096
};

typedef uint64_t step(uint64_t route, unsigned depth);
static step *const steps[FUNCTIONS];

// Each function has two callees, and works after the call so that it is no tail call.
#define DEFINE(n)                                                                                  \
    static uint64_t step_##n(uint64_t route, unsigned depth)                                       \
    {                                                                                              \
        uint64_t state = n;                                                                        \
        if (depth > 0)                                                                             \
            state += steps[(n * 31 + (route & 1)) % FUNCTIONS](route >> (n & 1), depth - 1);       \
        for (unsigned turns = depth > 0 ? 4 : 400; turns > 0; turns--)                             \
            state = scramble(state);                                                               \
        return state;                                                                              \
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
        for (unsigned route = 0; route < ROUTES; route++)
            state += steps[route % 8](route / 8, 16 + route % 49);
    return state == 0;
}
