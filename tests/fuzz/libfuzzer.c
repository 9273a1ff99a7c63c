// libFuzzer's entry points, for the target that FUZZ_TARGET names.
#include "fuzz.h"

#include "base/hash.h"

#include <stdlib.h>

int LLVMFuzzerInitialize(const int *count, char ***words);
int LLVMFuzzerTestOneInput(const u8 *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(u8 *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(u8 *bytes, size_t size, size_t capacity);

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(const int *count, char ***words)
{
    (void)count, (void)words;
    target = fuzz_start(getenv("FUZZ_TARGET"));
    return 0;
}

// A hash picks the variant, so that an input is a plain file that perflite itself can be given.
int LLVMFuzzerTestOneInput(const u8 *bytes, size_t size)
{
    unsigned variant = (unsigned)(hash_bytes(bytes, size, 0) % fuzz_variant_count(target));
    fuzz_run(target, variant, (struct fuzz_input){bytes, size});
    return 0;
}

// In a format with offsets, most changes stay within a short stretch and leave the rest in place.
size_t LLVMFuzzerCustomMutator(u8 *bytes, size_t size, size_t capacity, unsigned seed)
{
    if (!target->has_offsets || !size || seed % 8 == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);
    size_t start = seed / 64 % size, length = MIN(size - start, (size_t)4 << (seed / 8 % 8));
    LLVMFuzzerMutate(bytes + start, length, length);
    return size;
}
