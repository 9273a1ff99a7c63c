// Reaches files through a recorded process that is still running. A pid may have been reused, so it
// is only a hint: the process must map the same path, with the same device and inode if those were
// recorded. A build-id is for the caller to check.
#pragma once

#include "base/text.h"
#include "machine/binary.h"

#define DELETED_SUFFIX " (deleted)"

// Whether there is such a process, and it has another root than ours or runs a deleted program.
bool live_process_sees_other_files(s32 pid);

// Gives a path under /proc for the file that the binary's live process maps. False if it maps none.
bool live_process_find(const struct binary_identity *binary, struct text *path);

// Which pids were running at one moment, which saves asking about each of thousands that are gone.
// The zeroed value is ready for use.
struct pid_census {
    unsigned questions;
    u64 bits[512];
};

// False only if a process that started before the first question is not running.
bool pid_census_admits(struct context *context, struct pid_census *census, s32 pid);
