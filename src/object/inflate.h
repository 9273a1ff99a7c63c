// A decoder of zlib data, made for debug sections. Most recordings touch the C library, whose
// compressed DWARF takes longer to expand than anything else takes to read, and this is about twice
// as fast as zlib. It does not verify the checksum.
#pragma once

#include "base/cursor.h"
#include "base/source.h"

struct inflater;

// `packed` is not empty. Null if the context failed.
struct inflater *inflater_create(struct region packed);
// Accepts null.
void inflater_destroy(struct inflater *inflater);

// The next piece of output, valid until the next call. Empty at the end, and from where the data is
// corrupt or cannot be read.
struct cursor inflater_next(struct inflater *inflater);
