// What a mapping's device and inode numbers prove about the files that are here now.
//
// They mean something only on the machine that made the recording, and only for a file system that
// keeps them. Wherever that is in doubt they prove nothing, so a copied recording keeps its names.
#pragma once

#include "machine/binary.h"

struct recording;

// How the recording came to be here.
struct provenance {
    bool is_of_this_host; // by name and kernel release
    bool is_original;     // the recorder wrote this very file, or is writing this stream
    bool is_end_exact;    // else the file was copied, and the recording may have ended earlier
    s64 end_ns;           // since 1970; INT64_MAX for a stream
    s64 origin_ns;        // when the recording's clock read 0, roughly; 0 unless of this very boot
};

struct provenance provenance_of(const struct recording *recording);
// Whether the file was surely last written before `time`, which is by the recording's clock.
bool provenance_predates(const struct provenance *provenance, const char *path, u64 time);

enum standing {
    STANDING_UNKNOWN,
    STANDING_OTHER,     // it is not the mapped file, and was there before the recording ended
    STANDING_NEWER,     // it is not the mapped file as that was, and may have come later
    STANDING_ALIKE,     // it has the mapped file's numbers, but this may be another machine
    STANDING_MAPPED,    // it is the mapped file, by its numbers and its time of modification
    STANDING_UNTOUCHED, // and by a time that cannot be set back
};

enum standing standing_of(struct context *context, const struct provenance *provenance,
                          const struct binary_identity *mapped, const char *path);

// A device number as the identity of a binary has it.
static inline u64 device_number(u32 major, u32 minor)
{
    return (u64)major << 32 | minor;
}
