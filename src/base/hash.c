#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

u64 hash_bytes(const void *bytes, size_t size, u64 seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

struct fingerprint fingerprint_bytes(const void *bytes, size_t size, u64 seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    return (struct fingerprint){hash.low64, hash.high64};
}
