#include "base/context.h"
#include "output/export/sql/database.h"

#include <dlfcn.h>

bool sql_load_library(struct context *context, const char *file, const char *package,
                      const struct library_function *functions)
{
    void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL), *found = handle;
    for (; found && functions->name; functions++) {
        found = dlsym(handle, functions->name);
        memcpy(functions->pointer, &found, sizeof found);
    }
    return found || context_fail(context, FAILURE_OUTPUT,
                                 "this format needs %s; install it (on Debian: %s): %s", file,
                                 package, dlerror());
}
