#include "output/script_line.h"

#include "output/digits.h"
#include "perfdata/data_source.h"
#include "perfdata/tracepoint.h"

#include <inttypes.h>

#define NS_PER_SECOND 1000000000
// More than a line's numbers and punctuation can take.
#define FIXED_ROOM 256

static char *put_padded(char *at, const char *name, size_t length, size_t width)
{
    if (length < width) {
        memset(at, ' ', width - length);
        at += width - length;
    }
    return put_bytes(at, name, length);
}

static char *put_misc(char *at, u32 type, u16 misc)
{
    char *start = at;
    unsigned mode = misc & MISC_MODE_MASK;
    if (mode >= MODE_KERNEL && mode <= MODE_GUEST_USER)
        *at++ = " KUHGg"[mode];
    if (misc & MISC_MMAP_DATA && (type == RECORD_MMAP || type == RECORD_MMAP2))
        *at++ = 'M';
    if (misc & MISC_COMM_EXEC && type == RECORD_COMM)
        *at++ = 'E';
    if (misc & MISC_SWITCH_OUT && (type == RECORD_SWITCH || type == RECORD_SWITCH_CPU_WIDE))
        at = stpcpy(at, misc & MISC_SWITCH_PREEMPTED ? "Sp" : "S");
    memset(at, ' ', 6);
    return start + 6;
}

static ALWAYS_INLINE char *put_ids(char *at, field_set fields, const struct stamp *stamp)
{
    if (fields & FIELD(PID))
        at = put_signed(at, stamp->pid, 7);
    if (fields & FIELD(PID) && fields & FIELD(TID)) {
        *at++ = '/';
        char *end = put_signed(at, stamp->tid, 0);
        memset(end, ' ', 7);
        at = MAX(end, at + 7);
    } else if (fields & FIELD(TID)) {
        at = put_signed(at, stamp->tid, 7);
    }
    return PUT_LITERAL(at, " ");
}

static ALWAYS_INLINE char *put_start(char *at, const struct script_line *line)
{
    field_set fields = line->fields;
    const struct stamp *stamp = &line->sample->stamp;
    if (fields & FIELD(COMM)) {
        at = put_padded(at, line->task->name, line->task->name_length, line->has_chain ? 0 : 16);
        *at++ = ' ';
    }
    if (fields & (FIELD(PID) | FIELD(TID)))
        at = put_ids(at, fields, stamp);
    if (fields & FIELD(CPU)) {
        *at++ = '[';
        at = stamp->cpu < 0 ? PUT_LITERAL(at, "-01") : put_decimal(at, (u64)stamp->cpu, 3, '0');
        at = PUT_LITERAL(at, "] ");
    }
    if (fields & FIELD(MISC))
        at = put_misc(at, line->record_type, line->sample->misc);
    if (fields & FIELD(TIME)) {
        u64 fraction = stamp->time % NS_PER_SECOND;
        at = put_decimal(at, stamp->time / NS_PER_SECOND, 5, ' ');
        *at++ = '.';
        at = line->style->shows_nanoseconds ? put_decimal(at, fraction, 9, '0')
                                            : put_decimal(at, fraction / 1000, 6, '0');
        at = PUT_LITERAL(at, ": ");
    }
    return at;
}

void script_append_record_start(const struct script_line *line, struct text *text)
{
    char *at = text_reserve(text, FIXED_ROOM + line->task->name_length);
    if (at)
        text_commit(text, put_start(at, line));
}

static ALWAYS_INLINE char *put_symbol(char *at, field_set fields, const struct name *name,
                                      u32 offset)
{
    if (!name)
        return PUT_LITERAL(at, " [unknown]");
    *at++ = ' ';
    at = put_bytes(at, name->text, name->length);
    return fields & FIELD(SYMOFF) ? put_hex(PUT_LITERAL(at, "+0x"), offset, 0) : at;
}

static ALWAYS_INLINE char *put_binary(char *at, field_set fields, const struct frame *frame)
{
    if (!frame->binary)
        return PUT_LITERAL(at, " ([unknown])");
    at = put_bytes(PUT_LITERAL(at, " ("), frame->binary->script_name,
                   frame->binary->script_name_length);
    if (fields & FIELD(DSOFF) && frame->binary->identity.kind != BINARY_KERNEL)
        at = put_hex(PUT_LITERAL(at, "+0x"), frame->offset, 0);
    return PUT_LITERAL(at, ")");
}

static void append_source(const struct frame *frame, const struct name *source, struct text *text)
{
    if (source)
        text_format(text, "\n  %.*s", (int)source->length, source->text);
    else if (frame->binary)
        text_format(text, "\n  %s[%" PRIx64 "]", frame->binary->shown_name, frame->offset);
}

// What is shown for one function at a frame: an inlined one, or the frame's symbol.
struct shown_function {
    const struct name *name, *source;
    u32 offset;
    bool is_inlined;
};

static ALWAYS_INLINE void append_frame(field_set fields, char before, u64 address,
                                       const struct frame *frame, struct shown_function function,
                                       struct text *text)
{
    char *at = text_reserve(text, FIXED_ROOM + (function.name ? function.name->length : 0) +
                                      (frame->binary ? frame->binary->script_name_length : 0));
    if (UNLIKELY(!at))
        return;
    *at = before;
    at = put_hex(at + (before != '\0'), address, 16);
    if (fields & FIELD(SYM))
        at = put_symbol(at, fields, function.name, function.offset);
    if (fields & (FIELD(DSO) | FIELD(DSOFF)) && !function.is_inlined)
        at = put_binary(at, fields, frame);
    text_commit(text, at);
    if (UNLIKELY(fields & FIELD(SRCLINE)))
        append_source(frame, function.source, text);
    if (UNLIKELY(function.is_inlined))
        text_add(text, " (inlined)");
}

static ALWAYS_INLINE struct shown_function symbol_of(struct named_frames frames, size_t index)
{
    const struct frame_names *names = frames.names ? frames.names[index] : NULL;
    if (!names)
        return (struct shown_function){0};
    uintptr_t coming = (uintptr_t)frames.names[index + NAMES_AHEAD / 2]->symbol;
    __builtin_prefetch(frames.names[index + NAMES_AHEAD]);
    // NOLINTBEGIN(performance-no-int-to-ptr): there may be no name, and it may end sooner.
    __builtin_prefetch((const void *)coming);
    __builtin_prefetch((const void *)(coming + 48));
    // NOLINTEND(performance-no-int-to-ptr)
    const struct name *source = names->source ? names->source->frames[0].line : NULL;
    return (struct shown_function){names->symbol, source, names->symbol_offset};
}

static bool is_split_between(const struct name *callee, const struct source_names *caller)
{
    return callee && callee->split_mark && callee->split_mark == caller->start_mark;
}

static void append_chain(const struct script_line *line, struct text *text)
{
    field_set fields = line->fields;
    for (size_t i = 0; i < line->code.count; i++) {
        const struct frame *frame = &line->code.frames[i];
        u64 address = line->style->shows_chain_offsets ? frame->offset : frame->address;
        struct shown_function symbol = symbol_of(line->code, i);
        const struct source_names *source = line->code.names ? line->code.names[i]->source : NULL;
        u32 depth = 0;
        if (UNLIKELY(source) && i && is_split_between(line->code.names[i - 1]->symbol, source))
            symbol.source = source->frames[++depth].line;
        for (; UNLIKELY(source) && depth + 1 < source->count; depth++) {
            struct shown_function inlined = {source->frames[depth].function,
                                             source->frames[depth].line, symbol.offset, true};
            append_frame(fields, '\t', address, frame, inlined, text);
            text_add_char(text, '\n');
            symbol.source = source->frames[depth + 1].line;
        }
        append_frame(fields, '\t', address, frame, symbol, text);
        text_add_char(text, '\n');
    }
}

static void append_memory_fields(const struct script_line *line, const struct sample_extras *extras,
                                 struct text *text)
{
    field_set fields = line->fields;
    bool has_parts = event_samples(line->sample->event, SAMPLE_WEIGHT_STRUCT);
    if (line->data.count)
        append_frame(fields & ~FIELD(SRCLINE), '\0', line->sample->address, line->data.frames,
                     symbol_of(line->data, 0), text);
    else if (fields & FIELD(ADDR))
        text_format(text, "%16" PRIx64, line->sample->address);
    if (fields & FIELD(DATA_SRC)) {
        size_t start = text->length;
        text_format(text, "%16" PRIx64 " ", extras->data_source);
        data_source_append(extras->data_source, text);
        size_t width = text->length - start;
        size_t *widest = line->data_source_width ? line->data_source_width : &width;
        *widest = MAX(*widest, width);
        text_repeat(text, ' ', (s64)(*widest - width));
    }
    if (fields & FIELD(WEIGHT))
        text_format(text, "%16" PRIu64, has_parts ? (u32)extras->weight : extras->weight);
    if (fields & FIELD(INS_LAT))
        text_format(text, "%16u", (u16)(extras->weight >> 32));
    if (fields & FIELD(RETIRE_LAT))
        text_format(text, "%16u", (u16)(extras->weight >> 48));
}

// A big-endian recorder allocates the flags from the top of their word.
static unsigned branch_flag(u64 flags, bool is_big_endian, unsigned first, unsigned width)
{
    return (unsigned)(flags >> (is_big_endian ? 64 - first - width : first)) & ((1U << width) - 1);
}

static void append_branches(struct cursor branches, struct text *text)
{
    static const char *const kinds[16] = {
        "",       "COND",      "UNCOND",   "IND",  "CALL", "IND_CALL", "RET",   "SYSCALL",
        "SYSRET", "COND_CALL", "COND_RET", "ERET", "IRQ",  "SERROR",   "NO_TX", ""};
    static const char *const speculations[] = {"-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH",
                                               "SPEC_CORRECT_PATH"};
    bool big = branches.swap != HOST_IS_BIG_ENDIAN;
    while (cursor_left(&branches)) {
        u64 from = cursor_u64(&branches), to = cursor_u64(&branches), flags = cursor_u64(&branches);
        const char *outcome = branch_flag(flags, big, 1, 1)   ? "P"
                              : branch_flag(flags, big, 0, 1) ? "M"
                                                              : "-";
        text_format(text, " 0x%" PRIx64 "/0x%" PRIx64 "/%s/%c/%c/%u/%s/%s ", from, to, outcome,
                    branch_flag(flags, big, 2, 1) ? 'X' : '-',
                    branch_flag(flags, big, 3, 1) ? 'A' : '-', branch_flag(flags, big, 4, 16),
                    kinds[branch_flag(flags, big, 20, 4)],
                    speculations[branch_flag(flags, big, 24, 2)]);
    }
}

static void append_page_size(u64 size, struct text *text)
{
    unsigned unit = 0;
    for (; size >= 1024 && unit < 4; unit++)
        size /= 1024;
    if (size)
        text_format(text, " %" PRIu64 "%c", size, "BKMGT"[unit]);
    else
        text_add(text, " N/A");
}

static void append_last_fields(field_set fields, const struct sample_extras *extras,
                               struct text *text)
{
    if (fields & FIELD(BRSTACK))
        append_branches(extras->branches, text);
    if (fields & FIELD(PHYS_ADDR))
        text_format(text, "%16" PRIx64, extras->physical_address);
    if (fields & FIELD(DATA_PAGE_SIZE))
        append_page_size(extras->data_page_size, text);
    if (fields & FIELD(CODE_PAGE_SIZE))
        append_page_size(extras->code_page_size, text);
}

void script_append_sample(const struct script_line *line, struct text *text)
{
    field_set fields = line->fields;
    size_t name_length = strlen(line->event->name), width = line->style->event_name_width;
    char *at = text_reserve(text, FIXED_ROOM + line->task->name_length + name_length + width);
    if (UNLIKELY(!at))
        return;
    at = put_start(at, line);
    if (fields & FIELD(PERIOD))
        at = PUT_LITERAL(put_decimal(at, line->sample->period, 10, ' '), " ");
    if (fields & FIELD(EVENT))
        at = PUT_LITERAL(put_padded(at, line->event->name, name_length, width), ": ");
    text_commit(text, at);

    struct sample_extras extras;
    bool has_extras = fields & FIELDS_FROM_EXTRAS && sample_parse_extras(line->sample, &extras);
    if (UNLIKELY(has_extras)) {
        if (fields & FIELD(TRACE))
            tracepoints_append(line->style->tracepoints, line->event, line->sample, extras.raw,
                               text);
        append_memory_fields(line, &extras, text);
    }
    if (line->has_chain) {
        text_add_char(text, '\n');
        append_chain(line, text);
    } else if (fields & FIELD(IP)) {
        append_frame(fields, ' ', line->sample->ip, line->code.frames, symbol_of(line->code, 0),
                     text);
    }
    if (UNLIKELY(has_extras))
        append_last_fields(fields, &extras, text);
    text_add_char(text, '\n');
}
