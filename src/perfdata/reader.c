#include "perfdata/reader.h"

#include "base/context.h"
#include "base/window.h"
#include "perfdata/scanner.h"

// The first few runs being merged get large windows, the next ones small, and then tiny. Beyond the
// memory's share they take turns with one window, at the cost of a read for each record.
#define LARGE_WINDOWS 8
#define LARGE_WINDOW (64 * KIB - 16)
#define SMALL_WINDOW (12 * KIB - 16)
#define TINY_WINDOW (2 * KIB - 16)
#define SHARED_WINDOW 1000

// Consecutive timed records whose times do not fall.
struct run {
    u64 time;              // of its next record
    u64 serial;            // its place in the file
    struct open_run *open; // null until its first record is due, and while no window is free
    u64 offset, end;
    struct lane *lane;
};

// What a run has while it is being merged.
struct open_run {
    struct window window;
    struct record head;
    struct open_run *next_free;
};

struct reader {
    struct recording *recording;
    struct scanner *scanner;
    bool is_ordered;
    struct record record;
    struct region payload;

    struct run growing; // the run being scanned, if it has a lane
    u64 growing_time;   // of its last record
    VEC(struct run) heap;
    u64 newest, newest_before_marker;

    bool is_releasing, must_advance, has_ended;
    u64 release_limit;
    u64 queued_bytes, scanned_bytes;

    VEC(struct open_run *) opened;
    struct open_run *free_runs, shared;
    size_t first_tiny, most_opened;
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
    reader->heap.kind = MEMORY_INPUT;
    size_t share = context_share(context, 5, 16 * MIB);
    // A stack dump would make a tiny window grow.
    size_t tiny_share = recording_sample_fields(recording) & SAMPLE_STACK_USER ? 0 : share / 2;
    reader->first_tiny = LARGE_WINDOWS + (share - tiny_share) / SMALL_WINDOW;
    reader->most_opened = reader->first_tiny + tiny_share / TINY_WINDOW;
    reader->shared.window = window_over((struct region){0}, SHARED_WINDOW, recording->swap);
    reader->scanner = scanner_create(recording);
    if (reader->scanner && reader->is_ordered)
        scanner_skim_samples(reader->scanner);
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
    vec_for_each (open, &reader->opened) {
        window_release(&(*open)->window);
        mem_free(context, *open);
    }
    window_release(&reader->shared.window);
    vec_free(context, &reader->opened);
    vec_free(context, &reader->heap);
    scanner_destroy(reader->scanner);
    mem_free(context, reader);
}

static ALWAYS_INLINE bool goes_before(const struct run *a, const struct run *b)
{
    return a->time < b->time || (a->time == b->time && a->serial < b->serial);
}

// Puts `run` in the place of the heap's first.
static ALWAYS_INLINE void replace_first(struct run *heap, size_t count, struct run run)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && goes_before(&heap[child + 1], &heap[child]);
        if (!goes_before(&heap[child], &run))
            break;
        heap[at] = heap[child];
    }
    heap[at] = run;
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
                            .offset = scanned->offset};
    }
    run->end = scanned->offset + scanned->record.size;
    reader->growing_time = time;
    reader->newest = MAX(reader->newest, time);
    reader->queued_bytes += scanned->record.size;
    reader->scanned_bytes += scanned->record.size;
    return true;
}

// Gives the run a window of its own, or else the shared one.
static struct open_run *open_run(struct reader *reader, struct run *run)
{
    struct context *context = reader->recording->context;
    size_t count = reader->opened.count;
    if ((run->open = reader->free_runs)) {
        reader->free_runs = run->open->next_free;
    } else if (count < reader->most_opened && vec_reserve(context, &reader->opened, 1) &&
               (run->open = mem_alloc_as(context, MEMORY_INPUT, sizeof *run->open))) {
        reader->opened.items[reader->opened.count++] = run->open;
        size_t size = count < LARGE_WINDOWS        ? LARGE_WINDOW
                      : count < reader->first_tiny ? SMALL_WINDOW
                                                   : TINY_WINDOW;
        run->open->window = window_over((struct region){0}, size, reader->recording->swap);
    }
    struct open_run *open = run->open ? run->open : &reader->shared;
    open->window.region = region_slice(region_of(lane_source(run->lane)), 0, run->end);
    open->window.filled = 0;
    return open;
}

// Frames the record at `offset`. Null if the context failed.
static ALWAYS_INLINE const struct record *read_head(struct reader *reader, struct open_run *open,
                                                    u64 offset)
{
    const struct event_list *events = &reader->recording->events;
    struct record *record = &open->head;
    struct cursor cursor = window_at(&open->window, offset, RECORD_HEADER_SIZE);
    record_frame(events, cursor, record);
    if (UNLIKELY(record->size > cursor_left(&cursor))) {
        cursor = window_at(&open->window, offset, record->size);
        record_frame(events, cursor, record);
    }
    if (LIKELY(record->size >= RECORD_HEADER_SIZE && record->size <= cursor_left(&cursor)))
        return record;
    context_fail(reader->recording->context, FAILURE_INPUT,
                 "%s: the file changed while it was being read", reader->recording->name);
    return NULL;
}

// Moves the first run past the record just delivered.
static ALWAYS_INLINE void advance(struct reader *reader)
{
    struct run run = reader->heap.items[0];
    struct open_run *open = run.open ? run.open : &reader->shared;
    run.offset += open->head.size;
    reader->queued_bytes -= open->head.size;
    if (LIKELY(run.offset < run.end) && read_head(reader, open, run.offset)) {
        run.time = record_time(&open->head);
    } else {
        if (run.open) {
            run.open->next_free = reader->free_runs;
            reader->free_runs = run.open;
        }
        run = reader->heap.items[--reader->heap.count];
    }
    replace_first(reader->heap.items, reader->heap.count, run);
}

static const struct record *finish_round(struct reader *reader)
{
    reader->is_releasing = reader->must_advance = false;
    reader->has_ended |= context_failed(reader->recording->context);
    if (reader->has_ended)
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
    if (reader->must_advance)
        advance(reader);
    reader->must_advance = true;
    struct run *first = reader->heap.items;
    if (!reader->heap.count || first->time > reader->release_limit)
        return finish_round(reader);
    if (LIKELY(first->open))
        return &first->open->head;
    const struct record *record = read_head(reader, open_run(reader, first), first->offset);
    return record ? record : finish_round(reader);
}

static const struct record *scan_on(struct reader *reader)
{
    struct scanned scanned = {0};
    while (!(reader->has_ended = !scanner_next(reader->scanner, &scanned))) {
        u64 time = reader->is_ordered ? record_time(&scanned.record) : 0;
        if (LIKELY(is_sortable_time(time))) {
            if (!enqueue(reader, &scanned, time))
                return NULL;
        } else if (scanned.record.type == RECORD_FINISHED_ROUND) {
            break;
        } else if (!scanned.vendor_feature) {
            // The scanner keeps its own copy of this record, so a stream with no markers and
            // nothing to sort need not pile up.
            if (!reader->heap.count && !reader->growing.lane) {
                lane_keep_from(scanned.lane, scanned.offset); // for the payload
                scanner_discard(reader->scanner);
            }
            reader->payload = scanned.payload;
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

struct region reader_payload(const struct reader *reader)
{
    return reader->payload;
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
