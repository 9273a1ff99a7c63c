// The ELF files that stand for a jitdump's functions. Each is written when it is first asked for,
// beside the dump and under the name that perf would give it.
#pragma once

#include "base/build_id.h"
#include "base/id_table.h"
#include "base/text.h"
#include "base/vec.h"
#include "machine/jit.h"
#include "object/jitdump_elf.h"

struct written_function {
    u64 path_hash, offset;
    struct build_id build_id;
};

// The zeroed value is empty.
struct generated_files {
    VEC(struct written_function) written;
    struct id_table by_path;
};

void generated_files_free(struct context *context, struct generated_files *files);

// The file for a function of the runtime's dump. Appends its path, as the recorded
// process would have seen it. False if the context failed.
MUST_CHECK bool generated_files_get(struct generated_files *files,
                                    const struct jit_runtime *runtime,
                                    const struct jitdump_function *function, struct text *path,
                                    struct build_id *build_id);
