// Places addresses in generated code by the jitdumps of the sample in hand. Part of frames.c.
#pragma once

#include "resolve/frames.h"

// Narrows the mapping to the address, with the dump's unwind table if that covers it.
void walker_map_generated(struct walker *walker, u64 address, struct unwind_mapping *mapping);
