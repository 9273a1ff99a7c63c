#include "support.h"

#include "perfdata/scanner.h"

#include <sys/mman.h>
#include <unistd.h>

struct header {
    u32 type;
    u16 misc, size;
};

static void only_a_record_with_a_payload_has_one(void **state)
{
    struct {
        u64 magic, header_size;
        struct header attr_header;
        u32 event_type, attr_size;
        u64 rest_of_attr[7];
        struct header before, trace;
        u64 payload_size, rest_of_trace[4], payload;
        struct header after;
    } stream = {
        .magic = 0x32454c4946524550, // PERFILE2, in this machine's byte order
        .header_size = 16,
        .attr_header = {RECORD_ATTR, 0, 72},
        .attr_size = 64,
        .before = {RECORD_FINISHED_ROUND, 0, 8},
        .trace = {RECORD_AUXTRACE, 0, 48},
        .payload_size = 8,
        .after = {RECORD_FINISHED_ROUND, 0, 8},
    };
    int descriptor = memfd_create("stream", 0);
    assert_int_equal(pwrite(descriptor, &stream, sizeof stream, 0), sizeof stream);
    struct recording *recording = recording_open_descriptor(*state, descriptor);
    assert_non_null(recording);
    struct scanner *scanner = scanner_create(recording);
    unsigned rounds = 0;
    for (struct scanned scanned = {.payload.size = 99}; scanner_next(scanner, &scanned);) {
        assert_int_equal(scanned.payload.size, scanned.record.type == RECORD_AUXTRACE ? 8 : 0);
        rounds += scanned.record.type == RECORD_FINISHED_ROUND;
    }
    assert_int_equal(rounds, 2);
    scanner_destroy(scanner);
    recording_close(recording);
    close(descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CONTEXT(only_a_record_with_a_payload_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
