#include "support.h"

#include "object/lazy_inflate.h"

#include <zlib.h>

#define MOST_BYTES (400 * KIB)

struct sample {
    u8 plain[MOST_BYTES], packed[2 * MOST_BYTES], read[MOST_BYTES];
    size_t plain_size, packed_size;
};

// Bytes of very uneven frequency, for long codes, among repeats at all distances.
static void make_plain(struct sample *sample, u64 *seed, size_t most)
{
    sample->plain_size = 1 + random_below(seed, most);
    for (size_t at = 0; at < sample->plain_size;) {
        size_t distance = 1 + random_below(seed, 1U << random_below(seed, 16));
        size_t length =
            random_below(seed, 8) ? 0 : random_below(seed, 1U << random_below(seed, 10));
        sample->plain[at++] = (u8)(__builtin_ctzll(random_next(seed)) * 8 + random_below(seed, 8));
        for (; length-- && distance <= at && at < sample->plain_size; at++)
            sample->plain[at] = sample->plain[at - distance];
    }
}

static void pack(struct sample *sample, u64 *seed)
{
    z_stream stream = {.next_in = sample->plain,
                       .avail_in = (uInt)sample->plain_size,
                       .next_out = sample->packed,
                       .avail_out = sizeof sample->packed};
    int level = (int)random_below(seed, 7), memory = 1 + (int)random_below(seed, 9);
    int strategy = (int)random_below(seed, Z_FIXED + 1);
    assert_int_equal(deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS, memory, strategy), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    sample->packed_size = stream.total_out;
    deflateEnd(&stream);
}

// Reads in three pieces: the middle, the end and the start.
static void unpack(struct context *context, struct sample *sample)
{
    struct spool *spool = spool_create(context, SPOOL_PREFER_MEMORY);
    assert_true(spool_append(spool, sample->packed, sample->packed_size));
    struct lazy_inflate *lazy = lazy_inflate_create(spool_region(spool), sample->plain_size);
    assert_non_null(lazy);
    for (size_t i = 1; i <= 3; i++) {
        size_t start = sample->plain_size * (i % 3) / 3, end = sample->plain_size * (i % 3 + 1) / 3;
        assert_true(
            region_read(lazy_inflate_region(lazy), sample->read + start, end - start, start));
    }
    lazy_inflate_destroy(lazy);
    spool_destroy(spool);
}

static void reads_what_zlib_wrote(void **state)
{
    static struct sample sample;
    for (u64 round = 0, seed = 1; round < 200; round++) {
        make_plain(&sample, &seed, round % 4 ? 2 * KIB : MOST_BYTES);
        pack(&sample, &seed);
        unpack(*state, &sample);
        assert_memory_equal(sample.read, sample.plain, sample.plain_size);
    }
}

static void data_cut_short_ends_in_zeros(void **state)
{
    static struct sample sample;
    for (u64 round = 0, seed = 2; round < 30; round++) {
        make_plain(&sample, &seed, MOST_BYTES);
        pack(&sample, &seed);
        sample.packed_size /= 2;
        unpack(*state, &sample);
        size_t end = sample.plain_size;
        while (end && !sample.read[end - 1])
            end--;
        assert_true(end < sample.plain_size);
        assert_memory_equal(sample.read, sample.plain, end);
    }
}

static void corrupt_data_reads_as_zlib_decodes_it(void **state)
{
    static struct sample sample;
    for (u64 round = 0, seed = 3; round < 3000; round++) {
        make_plain(&sample, &seed, 2 * KIB);
        pack(&sample, &seed);
        size_t at = random_below(&seed, sample.packed_size);
        sample.packed[at] ^= (u8)(1 << random_below(&seed, 8));
        unpack(*state, &sample);
        // Past the header, and without the checksum.
        z_stream stream = {.next_in = sample.packed + 2,
                           .avail_in = (uInt)sample.packed_size - 2,
                           .next_out = sample.plain,
                           .avail_out = (uInt)sample.plain_size};
        assert_int_equal(inflateInit2(&stream, -MAX_WBITS), Z_OK);
        if (inflate(&stream, Z_FINISH) == Z_STREAM_END && at >= 2)
            assert_memory_equal(sample.read, sample.plain, stream.total_out);
        inflateEnd(&stream);
    }
}

static void an_impossible_size_is_refused(void **state)
{
    struct spool *spool = spool_create(*state, SPOOL_PREFER_MEMORY);
    assert_true(spool_append(spool, "\x78\x9c\x03\x00", 4));
    assert_null(lazy_inflate_create(spool_region(spool), MIB));
    spool_destroy(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CONTEXT(reads_what_zlib_wrote),
        TEST_WITH_CONTEXT(data_cut_short_ends_in_zeros),
        TEST_WITH_CONTEXT(corrupt_data_reads_as_zlib_decodes_it),
        TEST_WITH_CONTEXT(an_impossible_size_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
