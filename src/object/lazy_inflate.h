// zlib data that is expanded only as far as it has been read. Any thread may read it.
//
// The checksum comes last, so it protects nothing: data reads as whatever it decodes to, and as
// zeros from where it cannot be decoded.
#pragma once

#include "base/source.h"

struct lazy_inflate;

// `size` is what the data claims to expand to. Null if it cannot be true, or if the context failed.
struct lazy_inflate *lazy_inflate_create(struct region packed, u64 size);
// Accepts null.
void lazy_inflate_destroy(struct lazy_inflate *lazy);

struct region lazy_inflate_region(struct lazy_inflate *lazy);
