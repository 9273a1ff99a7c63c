#include "perfdata/reader.h"

#include "base/context.h"
#include "base/window.h"
#include "perfdata/scanner.h"

// The first few runs being merged get large windows, the next ones small. Beyond the memory's
// share they take turns with one window, at the cost of a read for each record.
#define LARGE_WINDOWS 8
#define LARGE_WINDOW (64 * KIB - 16)
#define SMALL_WINDOW (12 * KIB - 16)
#define SHARED_WINDOW 1000
#define NO_WINDOW UINT32_MAX

// Consecutive timed records whose times do not fall.
struct run {
    u64 time;   // of its next record
    u64 serial; // its place in the file
    struct lane *lane;
    u64 offset, end;
    u32 window;
};

struct reader {
    struct recording *recording;
    struct scanner *scanner;
    bool is_ordered;
    struct record record;

    struct run growing; // the run being scanned, if it has a lane
    u64 growing_time;   // of its last record
    VEC(struct run) heap;
    u64 newest, newest_before_marker;

    bool is_releasing, must_advance, has_ended;
    u64 release_limit;
    u64 queued_bytes, scanned_bytes;

    VEC(struct window) windows;
    VEC(u32) free_windows;
    size_t most_windows;
    struct window shared_window;
};

static const u8 round_marker[RECORD_HEADER_SIZE];

struct reader *reader_create(struct recording *recording)
{
    struct context *context = recording->context;
    struct reader *reader = mem_alloc_as(context, MEMORY_INPUT, sizeof *reader);
    if (!reader)
        return NULL;
    reader->recording = recording;
    // Without times on the task and map records, sorting the samples would only part them.
    reader->is_ordered = attr_has(&recording->events.all.items[0]->attr, ATTR_SAMPLE_ID_ALL);
    reader->heap.kind = reader->windows.kind = reader->free_windows.kind = MEMORY_INPUT;
    reader->most_windows = LARGE_WINDOWS + context_share(context, 5, 16 * MIB) / SMALL_WINDOW;
    reader->shared_window = window_over((struct region){0}, SHARED_WINDOW, recording->swap);
    reader->scanner = scanner_create(recording);
    if (reader->scanner)
        return reader;
    reader_destroy(reader);
    return NULL;
}

void reader_destroy(struct reader *reader)
{
    if (!reader)
        return;
    struct context *context = reader->recording->context;
    vec_for_each (window, &reader->windows)
        window_release(window);
    window_release(&reader->shared_window);
    vec_free(context, &reader->windows);
    vec_free(context, &reader->free_windows);
    vec_free(context, &reader->heap);
    scanner_destroy(reader->scanner);
    mem_free(context, reader);
}

static ALWAYS_INLINE bool goes_before(const struct run *a, const struct run *b)
{
    return a->time < b->time || (a->time == b->time && a->serial < b->serial);
}

static ALWAYS_INLINE void sift_down(struct run *heap, size_t count)
{
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && goes_before(&heap[child + 1], &heap[child]);
        if (!goes_before(&heap[child], &heap[at]))
            return;
        struct run held = heap[at];
        heap[at] = heap[child];
        heap[child] = held;
    }
}

static bool queue_growing_run(struct reader *reader)
{
    struct run run = reader->growing;
    if (!run.lane)
        return true;
    reader->growing.lane = NULL;
    if (!vec_push(reader->recording->context, &reader->heap, run))
        return false;
    struct run *heap = reader->heap.items;
    size_t at = reader->heap.count - 1;
    for (; at && goes_before(&run, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = run;
    return true;
}

static bool enqueue(struct reader *reader, const struct scanned *scanned, u64 time)
{
    struct run *run = &reader->growing;
    if (UNLIKELY(run->lane != scanned->lane || run->end != scanned->offset ||
                 time < reader->growing_time)) {
        if (!queue_growing_run(reader))
            return false;
        if (!reader->heap.count)
            reader->newest = 0;
        *run = (struct run){.time = time,
                            .serial = run->serial + 1,
                            .lane = scanned->lane,
                            .offset = scanned->offset,
                            .window = NO_WINDOW};
    }
    run->end = scanned->offset + scanned->record.size;
    reader->growing_time = time;
    reader->newest = MAX(reader->newest, time);
    reader->queued_bytes += scanned->record.size;
    reader->scanned_bytes += scanned->record.size;
    return true;
}

static void point_window(struct window *window, const struct run *run)
{
    window->region = region_slice(region_of(lane_source(run->lane)), 0, run->end);
    window->filled = 0;
}

static struct window *assign_window(struct reader *reader, struct run *run)
{
    struct context *context = reader->recording->context;
    size_t count = reader->windows.count;
    if (reader->free_windows.count) {
        run->window = reader->free_windows.items[--reader->free_windows.count];
    } else if (count < reader->most_windows &&
               vec_reserve(context, &reader->free_windows, count + 1) &&
               vec_push(context, &reader->windows,
                        window_over((struct region){0},
                                    count < LARGE_WINDOWS ? LARGE_WINDOW : SMALL_WINDOW,
                                    reader->recording->swap))) {
        run->window = (u32)count;
    }
    struct window *window =
        run->window == NO_WINDOW ? &reader->shared_window : &reader->windows.items[run->window];
    point_window(window, run);
    return window;
}

// Frames the run's next record. False if the context failed.
static ALWAYS_INLINE bool read_head(struct reader *reader, struct run *run)
{
    struct window *window = LIKELY(run->window != NO_WINDOW) ? &reader->windows.items[run->window]
                                                             : assign_window(reader, run);
    struct record *record = &reader->record;
    struct cursor cursor = window_at(window, run->offset, RECORD_HEADER_SIZE);
    scanner_frame(reader->recording, cursor, record);
    if (UNLIKELY(record->size > cursor_left(&cursor))) {
        cursor = window_at(window, run->offset, record->size);
        scanner_frame(reader->recording, cursor, record);
    }
    return LIKELY(record->size >= RECORD_HEADER_SIZE && record->size <= cursor_left(&cursor)) ||
           context_fail(reader->recording->context, FAILURE_INPUT,
                        "%s: the file changed while it was being read", reader->recording->name);
}

// Moves the first run past the record just delivered. Returns whether `reader->record` is now the
// next one to deliver, as it is while the same run stays first.
static ALWAYS_INLINE bool advance(struct reader *reader)
{
    struct run *run = reader->heap.items;
    u64 serial = run->serial;
    run->offset += reader->record.size;
    reader->queued_bytes -= reader->record.size;
    if (LIKELY(run->offset < run->end) && read_head(reader, run)) {
        run->time = record_time(&reader->record);
    } else {
        if (run->window != NO_WINDOW)
            reader->free_windows.items[reader->free_windows.count++] = run->window;
        *run = reader->heap.items[--reader->heap.count];
    }
    sift_down(reader->heap.items, reader->heap.count);
    return reader->heap.count && run->serial == serial;
}

static const struct record *finish_round(struct reader *reader)
{
    reader->is_releasing = reader->must_advance = false;
    if (reader->has_ended || context_failed(reader->recording->context))
        return NULL;
    vec_for_each (run, &reader->heap)
        lane_keep_from(run->lane, run->offset);
    scanner_discard(reader->scanner);
    reader->record = (struct record){
        .bytes = round_marker, .type = RECORD_FINISHED_ROUND, .size = sizeof round_marker};
    return &reader->record;
}

static const struct record *release_next(struct reader *reader)
{
    bool is_framed = reader->must_advance && advance(reader);
    reader->must_advance = true;
    struct run *first = reader->heap.items;
    if (!reader->heap.count || first->time > reader->release_limit ||
        (!is_framed && !read_head(reader, first)))
        return finish_round(reader);
    return &reader->record;
}

static const struct record *scan_on(struct reader *reader)
{
    struct scanned scanned;
    while (!(reader->has_ended = !scanner_next(reader->scanner, &scanned))) {
        u64 time = reader->is_ordered ? record_time(&scanned.record) : 0;
        if (LIKELY(time && time != UINT64_MAX)) {
            if (!enqueue(reader, &scanned, time))
                return NULL;
        } else if (scanned.record.type == RECORD_FINISHED_ROUND) {
            break;
        } else if (!scanned.vendor_feature) {
            // The scanner keeps its own copy of this record, so a stream with no markers and
            // nothing to sort need not pile up.
            if (!reader->heap.count && !reader->growing.lane)
                scanner_discard(reader->scanner);
            reader->record = scanned.record;
            return &reader->record;
        }
    }
    if (!queue_growing_run(reader) || context_failed(reader->recording->context))
        return NULL;
    reader->release_limit = reader->has_ended ? UINT64_MAX : reader->newest_before_marker;
    reader->newest_before_marker = reader->newest;
    reader->is_releasing = true;
    return release_next(reader);
}

const struct record *reader_next(struct reader *reader)
{
    if (LIKELY(reader->is_releasing))
        return release_next(reader);
    return reader->has_ended ? NULL : scan_on(reader);
}

bool reader_would_wait(const struct reader *reader)
{
    return !reader->is_releasing && scanner_would_wait(reader->scanner);
}

void reader_progress(const struct reader *reader, u64 *done, u64 *total)
{
    scanner_progress(reader->scanner, done, total);
    if (reader->scanned_bytes)
        *done -=
            (u64)((double)*done * (double)reader->queued_bytes / (double)reader->scanned_bytes);
}
