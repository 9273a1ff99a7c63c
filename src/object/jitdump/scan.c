// Reads a dump's records into its table of functions and its timeline.
#include "base/context.h"
#include "base/tally.h"
#include "base/window.h"
#include "object/jitdump/dump.h"

#include <endian.h>
#include <inttypes.h>

enum record_kind {
    JIT_LOAD,
    JIT_MOVE,
    JIT_LINES,
    JIT_CLOSE,
    JIT_UNWIND,
};

#define JIT_MOVE_SIZE 64 // no kind has more bytes in fixed fields
#define FIRST_OFFSET 16
#define FLUSH_SIZE (16 * KIB)

// Members that a kind lacks are zero.
struct jit_record {
    u32 kind, at;
    u64 time;
    u32 pid;
    u64 address, old_address, size, index;
    u64 offset;     // given to a load
    u64 first_line; // the distance from the code to its first line's address; or UINT64_MAX
    bool has_rules; // unwind data that is more than its header
};

struct scan {
    struct jitdump *dump;
    struct window window;
    u64 at, next_offset;
    // Lines and unwind data come before the load that they describe.
    struct jit_record lines, unwind;
};

static struct scan scan_start(struct jitdump *dump)
{
    return (struct scan){dump, window_over(dump->bytes, 64 * KIB, dump->swap), dump->header_size,
                         FIRST_OFFSET};
}

static u64 convert_time(const struct jitdump *dump, u64 time)
{
    const struct jit_clock *clock = &dump->clock;
    if (!dump->facts.is_timed)
        return 0;
    if (!dump->facts.uses_counter)
        return time;
    u64 count = clock->cycles + ((time - clock->cycles) & clock->mask);
    u64 whole = count >> clock->shift, part = count - (whole << clock->shift);
    return clock->zero + whole * clock->multiplier + (part * clock->multiplier >> clock->shift);
}

static void parse_placement(const struct jitdump *dump, struct cursor *body,
                            struct jit_record *record)
{
    u32 pid = cursor_u32(body);
    record->pid = pid == dump->pid ? 0 : pid;
    cursor_skip(body, sizeof(u32) + sizeof(u64)); // the tid, and an address that some leave zero
    if (record->kind == JIT_MOVE)
        record->old_address = cursor_u64(body);
    record->address = cursor_u64(body);
    record->size = cursor_u64(body);
    record->index = cursor_u64(body);
}

static bool parse_body(const struct jitdump *dump, struct cursor body, struct jit_record *record)
{
    if (record->kind == JIT_LOAD || record->kind == JIT_MOVE) {
        parse_placement(dump, &body, record);
    } else if (record->kind == JIT_LINES) {
        record->address = cursor_u64(&body);
        record->first_line = cursor_u64(&body) ? cursor_u64(&body) - record->address : UINT64_MAX;
    } else if (record->kind == JIT_UNWIND) {
        u64 size = cursor_u64(&body);
        record->has_rules = size > cursor_u64(&body);
    }
    return !body.overrun && record->size <= UINT32_MAX;
}

// False at the end, or at a record that is not whole.
static bool scan_next(struct scan *scan, struct jit_record *record)
{
    struct cursor bytes = window_at(&scan->window, scan->at, JIT_MOVE_SIZE);
    *record = (struct jit_record){.kind = cursor_u32(&bytes), .at = (u32)scan->at};
    u32 size = cursor_u32(&bytes);
    record->time = convert_time(scan->dump, cursor_u64(&bytes));
    if (size < JIT_RECORD_HEADER_SIZE || !range_fits(scan->at, size, scan->window.region.size) ||
        !parse_body(scan->dump,
                    cursor_take(&bytes, MIN(size, JIT_MOVE_SIZE) - JIT_RECORD_HEADER_SIZE), record))
        return false;
    scan->at += size;
    return true;
}

struct jit_query jitdump_load_at(const struct jitdump *dump, u32 at)
{
    struct scan scan = {(struct jitdump *)dump, window_over(dump->bytes, JIT_MOVE_SIZE, dump->swap),
                        at};
    struct jit_record load;
    scan_next(&scan, &load);
    window_release(&scan.window);
    return (struct jit_query){load.address, load.time, load.pid ? load.time : UINT64_MAX, load.pid};
}

// The next load of some code, or the next move. `function` is filled for a load.
static bool scan_next_placement(struct scan *scan, struct jit_record *record,
                                struct jit_function *function)
{
    while (scan_next(scan, record)) {
        if (record->kind == JIT_LINES) {
            scan->lines = *record;
            scan->dump->line_bias = MIN(scan->dump->line_bias, record->first_line);
        } else if (record->kind == JIT_UNWIND) {
            scan->unwind = *record;
        } else if (record->kind == JIT_LOAD) {
            *function = (struct jit_function){
                .offset = record->offset = scan->next_offset,
                .size = (u32)record->size,
                .load_at = record->at,
                .lines_at = scan->lines.address == record->address ? scan->lines.at : 0,
                .unwind_at = scan->unwind.has_rules ? scan->unwind.at : 0,
            };
            record->has_rules = function->unwind_at;
            // The gap keeps a return address at a function's end out of the next one.
            scan->next_offset += round_up(record->size + 1, FIRST_OFFSET);
            scan->lines.at = scan->unwind.at = 0;
        }
        if (record->size)
            return true;
    }
    return false;
}

static struct tenancy tenancy_of(const struct jit_record *record)
{
    return (struct tenancy){record->time, record->address, record->offset,   (u32)record->size,
                            record->pid,  record->at,      record->has_rules};
}

// Runtimes that allocate the file ahead leave zeros after the last record.
static bool ends_in_zeros(struct scan *scan)
{
    u64 left = scan->window.region.size - scan->at;
    if (left < JIT_RECORD_HEADER_SIZE) // a load starts with zeros too
        return !left;
    for (u64 at = scan->at; at < scan->window.region.size;) {
        struct cursor part = window_at(&scan->window, at, 1);
        at += cursor_left(&part);
        do {
            if (cursor_u8(&part) || part.overrun)
                return false;
        } while (cursor_left(&part));
    }
    return true;
}

static void end_scan(struct scan *scan)
{
    struct jitdump *dump = scan->dump;
    if (!ends_in_zeros(scan) || dump->bytes.size < dump->file->source.size)
        context_warn(dump->context,
                     "%s: the jitdump is cut short or damaged at byte %" PRIu64
                     "; code that was generated after that is missing from it",
                     dump->file->path, scan->at);
    dump->bytes.size = scan->at;
}

static bool add_loads(struct jitdump *dump, bool *has_moves, bool *has_unwind_data)
{
    struct scan scan = scan_start(dump);
    SCOPED_TEXT pending = text_empty(dump->context);
    struct jit_record record;
    struct jit_function function;
    while (!context_failed(dump->context) && scan_next_placement(&scan, &record, &function)) {
        *has_moves |= record.kind == JIT_MOVE;
        if (record.kind != JIT_LOAD || !timeline_add(&dump->timeline, tenancy_of(&record)))
            continue;
        *has_unwind_data |= record.has_rules;
        dump->facts.first_time = MIN(dump->facts.first_time, record.time);
        text_append(&pending, &function, sizeof function);
        if (pending.length >= FLUSH_SIZE &&
            spool_append(dump->functions, pending.bytes, pending.length))
            pending.length = 0;
    }
    end_scan(&scan);
    window_release(&scan.window);
    return !context_failed(dump->context) &&
           spool_append(dump->functions, pending.bytes, pending.length);
}

// `code` is the last thing known of the code with the move's index, and is brought up to date.
static bool add_move(struct jitdump *dump, const struct jit_record *move, struct jit_record *code)
{
    struct tenancy arrived = tenancy_of(move), left = arrived;
    left.address = move->old_address;
    arrived.sequence++; // the two may overlap
    if (code->index == move->index && code->address == move->old_address &&
        code->size >= move->size) {
        arrived.offset = code->offset;
        arrived.has_unwind_data = code->has_rules;
        code->address = move->address;
    }
    return (!dump->facts.is_timed || timeline_add(&dump->timeline, left)) &&
           timeline_add(&dump->timeline, arrived);
}

// A move names its code by an index. Sorting by that puts each load just before its moves.
static bool add_moves(struct jitdump *dump)
{
    struct tally_shape shape = {.value_count = sizeof(struct jit_record) / sizeof(u64),
                                .keys_are_unique = true};
    struct tally *sorter =
        tally_create(dump->context, shape, context_share(dump->context, 8, 4 * MIB));
    if (!sorter)
        return false;
    struct scan scan = scan_start(dump);
    struct jit_record record, code = {0};
    struct jit_function function;
    while (tally_settle(sorter) && scan_next_placement(&scan, &record, &function)) {
        u64 key[] = {htobe64(record.index), htobe64(record.at)};
        u64 *values = tally_values(sorter, key, sizeof key);
        if (!values)
            break;
        memcpy(values, &record, sizeof record);
    }
    window_release(&scan.window);
    bool is_fine = !context_failed(dump->context) && tally_rewind(sorter);
    for (struct tally_entry entry; is_fine && tally_next(sorter, &entry);) {
        memcpy(&record, entry.values, sizeof record);
        if (record.kind == JIT_LOAD)
            code = record;
        else
            is_fine = add_move(dump, &record, &code);
    }
    tally_destroy(sorter);
    return !context_failed(dump->context);
}

bool jitdump_scan(struct jitdump *dump, bool *has_unwind_data)
{
    bool has_moves = false;
    dump->facts.first_time = dump->line_bias = UINT64_MAX;
    if (!add_loads(dump, &has_moves, has_unwind_data) || (has_moves && !add_moves(dump)))
        return false;
    // V8 and LLVM add the size of the ELF header that `perf inject` puts before the code. Their
    // line tables start with the first instruction, which gives that away.
    if (dump->line_bias != 0x40 && dump->line_bias != 0x80)
        dump->line_bias = 0;
    return timeline_finish(&dump->timeline);
}
