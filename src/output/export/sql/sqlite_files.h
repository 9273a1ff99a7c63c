// SQLite's way to its files. It opens them by name, but an output file has none until it is whole,
// so this gives it the descriptor instead. Its temporary files go where spilled data does.
#pragma once

#include "base/output.h"

#include <sqlite3.h>

struct sqlite_files {
    sqlite3_vfs vfs; // to be registered
    char name[32];
    const struct output *output;
};

// Whatever main database is opened through it is `output`. Errors fail the context.
void sqlite_files_init(struct sqlite_files *files, const struct output *output,
                       const sqlite3_vfs *usual);
