// Calls functions at random in the libraries named after the running time. See workloads.py for
// what a library holds.
#include "workload.h"

#include <dlfcn.h>
#include <stdio.h>

struct library {
    char *first_function;
    uint32_t count, stride;
};

static int load(struct library *library, const char *path)
{
    void *handle = dlopen(path, RTLD_NOW);
    const uint32_t *shape = handle ? dlsym(handle, "count_and_stride") : NULL;
    if (!shape) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    *library = (struct library){dlsym(handle, "first_function"), shape[0], shape[1]};
    return 0;
}

int main(int argc, char **argv)
{
    static struct library libraries[4096];
    int count = argc - 2;
    if (count < 1 || count > 4096)
        return 2;
    for (int i = 0; i < count; i++)
        if (load(&libraries[i], argv[i + 2]) != 0)
            return 1;

    uint64_t state = 1;
    for (clock_t deadline = deadline_after(argv[1]); clock() < deadline;) {
        for (int i = 0; i < 10000; i++) {
            state = scramble(state);
            const struct library *library = &libraries[(state >> 40) % count];
            ((void (*)(void))(library->first_function +
                              state % library->count * library->stride))();
        }
    }
    return 0;
}
