// What the system lets this process use, from /proc and the cgroup files. `root` is put before
// every path: "" but in tests. What has no limit, or cannot be read, is UNLIMITED.
#pragma once

#include "base/basics.h"

#define UNLIMITED UINT64_MAX

// The least, over our cgroup and those above it, of the limit less what cannot be reclaimed.
u64 system_cgroup_room(const char *root);

// The least CPU quota of our cgroup and those above it, in whole CPUs, rounded up.
u64 system_cgroup_cpus(const char *root);

// The bytes in a line such as "MemAvailable: 12 kB" of a file such as /proc/meminfo.
u64 system_memory_field(const char *root, const char *path, const char *name);
