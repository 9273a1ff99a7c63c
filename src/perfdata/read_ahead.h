// A reader that runs ahead on a thread of its own, for a consumer that takes every record on one.
// Where there is no spare thread, or the recording is not a plain file, it reads in step.
#pragma once

#include "perfdata/reader.h"

struct read_ahead;

struct read_ahead *read_ahead_create(struct recording *recording);
// Accepts null.
void read_ahead_destroy(struct read_ahead *ahead);

// These are as for a reader.
const struct record *read_ahead_next(struct read_ahead *ahead);
struct region read_ahead_payload(const struct read_ahead *ahead);
bool read_ahead_would_wait(const struct read_ahead *ahead);
void read_ahead_progress(const struct read_ahead *ahead, u64 *done, u64 *total);
