// The paths of the control groups that a recording lists. Any thread may look one up.
#pragma once

#include "base/arena.h"
#include "base/id_table.h"
#include "perfdata/record.h"

#include <pthread.h>

struct cgroup {
    u64 id;
    u64 since; // the number of the first sample after its record
    const char *path;
};

struct cgroups {
    struct context *context;
    pthread_mutex_t lock;
    VEC(struct cgroup) all;
    struct id_table by_id;
    struct arena paths;
};

void cgroups_init(struct cgroups *cgroups, struct context *context);
void cgroups_free(struct cgroups *cgroups);

// Applies a CGROUP record. An id keeps its first path. False if the record is malformed or the
// context failed.
bool cgroups_apply(struct cgroups *cgroups, const struct record *record, u64 sample_number);

// The printable path of the id in a sample's extras, which lasts as long as the table. Null if it
// had not been listed before that sample; once the pipeline has ended, UINT64_MAX finds any.
const char *cgroups_path(struct cgroups *cgroups, u64 id, u64 sample_number);
