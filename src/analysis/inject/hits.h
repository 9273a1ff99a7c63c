// Finds the maps that samples touch: by their ip, call chain, branches, data address and unwound
// stack. It reads no symbols, and no files at all unless there is a stack dump to unwind.
#pragma once

#include "machine/machine.h"

// Valid during the visit.
struct hit {
    const struct record *cause;
    const struct thread *thread; // null for the kernel's maps
    const struct map *map;
    struct binary *binary; // the map's, as of now
    u64 address;
    bool is_before_exec; // the map is of the program that the process is replacing
    // Only if jitdumps are followed, and one has code at the address.
    const struct jit_runtime *runtime;
    u64 offset_in_dump;
};

struct hit_options {
    bool follows_jitdumps; // every address in generated code is then visited
    // Called for the first hit on a map since the process's maps last changed, and for some more.
    void (*visit)(void *argument, const struct hit *hit);
    void *argument;
};

struct hit_finder;

// Null if the context failed.
struct hit_finder *hit_finder_create(struct recording *recording, struct machine *machine,
                                     struct hit_options options);
// Accepts null.
void hit_finder_destroy(struct hit_finder *finder);

// Takes the next record in time order: visits its hits, or applies it to the machine. Returns false
// if it is malformed or the context failed.
bool hit_finder_take(struct hit_finder *finder, const struct record *record);

// Makes the next hit on each map be visited again.
void hit_finder_forget(struct hit_finder *finder);

// The map that a record has just made. Null unless its binary goes by the record's own path.
const struct map *map_made_by(struct machine *machine, const struct record *record,
                              const struct mmap_record *mmap);

// Whether, from this record on, code addresses may lie where we do not look, such as in a hardware
// trace. Every map must then count as hit.
bool record_hides_hits(const struct record *record);
// The same from the start.
bool recording_hides_hits(const struct recording *recording);
