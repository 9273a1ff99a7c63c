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
