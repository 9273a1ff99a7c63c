// A recording's records in the order they are stored: the data section, then each file of a
// directory. Compressed records are followed by the records inside them.
//
// Records lie in lanes: a file or a stream as it is stored, or what its compressed records expand
// to. A record can be read again from its lane until that is discarded.
#pragma once

#include "perfdata/recording.h"

// Skipping a record costs a read, which is worth it from this size on.
#define LARGE_RECORD (6 * KIB)

struct lane;
struct scanner;

struct scanned {
    struct record record; // valid until the next call
    struct lane *lane;
    u64 offset;            // within the lane
    struct region payload; // what follows a TRACING_DATA or AUXTRACE record; otherwise empty
    // ChromiumOS once sent features under record types that perf has since put to other uses.
    // This is the feature, for such a record.
    u8 vendor_feature;
};

// A stream can be scanned again only as far as it has not been discarded.
struct scanner *scanner_create(struct recording *recording);
// Accepts null.
void scanner_destroy(struct scanner *scanner);

// From now on, of a large sample that has a time, only the fixed fields are read.
void scanner_skim_samples(struct scanner *scanner);

// False at the end, or if the context failed. Damage ends its lane, with a warning.
bool scanner_next(struct scanner *scanner, struct scanned *scanned);

// A quicker way past the records that follow the last one in its lane. It takes those that are at
// hand, for as long as their times do not fall from `*time`, which it updates. Returns their size.
u64 scanner_pass_in_order(struct scanner *scanner, struct lane *lane, u64 *time);

struct source *lane_source(const struct lane *lane);
// Whether its bytes can be read by any thread, even after they are discarded.
bool lane_is_file(const struct lane *lane);

// Asks the next scanner_discard() to keep the lane from `offset` on.
void lane_keep_from(struct lane *lane, u64 offset);
// Lets go of what has been scanned and is not to be kept.
void scanner_discard(struct scanner *scanner);

// Whether the next record has yet to be written by the other end of a pipe.
bool scanner_would_wait(const struct scanner *scanner);

// Stored bytes scanned so far, and in all; the total is 0 for a stream.
void scanner_progress(const struct scanner *scanner, u64 *done, u64 *total);
