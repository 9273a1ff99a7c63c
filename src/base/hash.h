// Hashes for tables in memory, and fingerprints.
#pragma once

#include "base/basics.h"

u64 hash_bytes(const void *bytes, size_t size, u64 seed);

// Wide enough to stand for the bytes themselves.
struct fingerprint {
    u64 low, high;
};

// It must stay XXH3-128: the ids in exported Parquet tables are made of it.
struct fingerprint fingerprint_bytes(const void *bytes, size_t size, u64 seed);

static inline bool fingerprint_equal(struct fingerprint a, struct fingerprint b)
{
    return a.low == b.low && a.high == b.high;
}

static inline u64 hash_text(const char *text)
{
    return hash_bytes(text, strlen(text), 0);
}

static inline u32 hash_pair(u64 a, u64 b)
{
    u64 mixed = (a ^ (b * 0xc2b2ae3d27d4eb4fULL)) * 0x9e3779b97f4a7c15ULL;
    return (u32)(((mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93ULL) >> 32);
}
