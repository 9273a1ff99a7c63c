// A function of a jitdump as a small ELF file, for tools that cannot read the dump: its code and
// name, and its lines and unwind data if the dump has them.
#pragma once

#include "base/build_id.h"
#include "base/text.h"
#include "object/jitdump.h"

// Where the code lies in such a file, and its address there.
#define JITDUMP_ELF_CODE_OFFSET 0x100

struct jitdump_function {
    u64 offset;
    u32 size;
    u32 pid;   // as the runtime knows itself
    u64 index; // the runtime's number for the function
};

// Where the dump was found.
const char *jitdump_path(const struct jitdump *dump);

// The function that holds the offset. False if there is none, or if the context failed.
bool jitdump_find_function(const struct jitdump *dump, u64 offset,
                           struct jitdump_function *function);

// `file` must be empty. The build-id is a hash of the contents.
MUST_CHECK bool jitdump_append_elf(const struct jitdump *dump,
                                   const struct jitdump_function *function, struct text *file,
                                   struct build_id *build_id);
