// The tables `threads`, `comms` and `comm_threads`. A task gets rows only once it is referred to.
#pragma once

#include "output/export/sql/rows.h"
#include "resolve/sample_stream.h"

struct task_ids {
    u64 thread;
    u64 comm; // as perf has it: the process's name as of its last exec
};

struct sql_tasks;

struct sql_tasks *sql_tasks_create(struct sql_rows *rows);
// Accepts null.
void sql_tasks_destroy(struct sql_tasks *tasks);

// Follows a COMM or FORK record.
void sql_tasks_apply(struct sql_tasks *tasks, const struct stream_item *item);

// `name` stands in if no record has named the task; it may be null.
struct task_ids sql_tasks_export(struct sql_tasks *tasks, s32 pid, s32 tid, const char *name);
