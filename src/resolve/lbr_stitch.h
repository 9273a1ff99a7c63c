// The processor keeps the calls in progress in a ring, so a deep stack loses its outer callers. If
// a sample's outermost call is still in the slot where the thread's previous sample had it, that
// sample's callers are taken to be this one's too. It is a guess, so it must be asked for.
#pragma once

#include "machine/threads.h"
#include "perfdata/recording.h"
#include "perfdata/sample.h"

// The number of slots in the ring; 0, with a warning, if the recording cannot be stitched.
u32 lbr_ring_size(const struct recording *recording);

// Takes each sample of an event that has call stacks, in order. Appends the addresses of the lost
// callers to `callers`, innermost first, as u64 in the recording's byte order.
void lbr_stitch(struct thread *thread, u32 ring_size, const struct sample *sample,
                struct text *callers);
