#include "cli/programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

bool next_program(const char *name, const char **rest, char path[static PATH_MAX])
{
    for (bool is_found = false; !is_found;) {
        if (*rest && !**rest)
            return false;
        const char *directory = *rest ? *rest + 1 : getenv("PATH");
        directory = directory ? directory : DEFAULT_PATH;
        int length = (int)strcspn(directory, ":");
        int size =
            snprintf(path, PATH_MAX, "%.*s%s/%s", length, directory, length ? "" : ".", name);
        is_found = size < PATH_MAX && access(path, X_OK) == 0;
        *rest = directory + length;
    }
    return true;
}
