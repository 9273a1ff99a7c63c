// Symbols for the stubs through which a program calls into shared libraries.
#pragma once

#include "object/symbol_table.h"

// Adds the file's stubs to a table that already has its other symbols; `dynsym` is the part that
// the file's relocations refer to. Returns the spool that holds the new part, for the table's owner
// to destroy, or null if there are no stubs or the context failed.
struct spool *plt_add_part(struct symbols *symbols, struct elf *elf,
                           const struct symbol_part *dynsym);
