#include "perfdata/tracepoint.h"

#include "base/context.h"
#include "perfdata/tracepoint_format.h"
#include "perfdata/tracepoint_guard.h"
#include "perfdata/tracing_data.h"

#include <event-parse.h>

// Zeros after the data end any string in it, and cover a wide read of its last field.
#define DATA_PADDING 64

struct tracepoints {
    struct recording *recording;
    struct kernel_namer namer;
    size_t event_count;
    struct tep_event **formats; // by event index; null where there is none
    struct tep_handle *library; // null if there are no tracepoints

    pthread_mutex_t lock; // the library fills caches as it prints
    struct trace_seq printed;
    struct text data, symbol;
};

static void fail_for_memory(struct tracepoints *tracepoints)
{
    context_fail(tracepoints->recording->context, FAILURE_MEMORY,
                 "%s: out of memory for its tracepoints", tracepoints->recording->name);
}

static char *name_address(void *argument, unsigned long long *address, char **module)
{
    struct tracepoints *tracepoints = argument;
    u64 start;
    tracepoints->symbol.length = 0;
    if (!tracepoints->namer.find(tracepoints->namer.argument, *address, &tracepoints->symbol,
                                 &start))
        return NULL;
    *address = start;
    *module = NULL;
    return (char *)text_string(&tracepoints->symbol);
}

static unsigned long long print_bytes(struct trace_seq *printed, unsigned long long *arguments)
{
    const u8 *bytes = (const u8 *)(uintptr_t)arguments[0]; // NOLINT(performance-no-int-to-ptr)
    trace_seq_putc(printed, '{');
    for (u64 i = 0; i < arguments[1]; i++)
        trace_seq_printf(printed, "%s0x%x", i ? "," : "", bytes[i]);
    trace_seq_putc(printed, '}');
    return 0;
}

static bool add_functions(struct tracepoints *tracepoints)
{
    struct tep_handle *library = tracepoints->library;
    return tep_register_print_function(library, print_bytes, TEP_FUNC_ARG_STRING, PRINT_BYTES,
                                       TEP_FUNC_ARG_PTR, TEP_FUNC_ARG_LONG,
                                       TEP_FUNC_ARG_VOID) == 0 &&
           (!tracepoints->namer.find ||
            tep_set_function_resolver(library, name_address, tracepoints) == 0);
}

static void set_machine(void *argument, const struct tracing_machine *machine)
{
    struct tep_handle *library = ((struct tracepoints *)argument)->library;
    tep_set_local_bigendian(library, HOST_IS_BIG_ENDIAN ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    tep_set_file_bigendian(library, machine->is_big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    tep_set_long_size(library, machine->long_size == 4 ? 4 : 8);
}

static struct tep_event *parse(struct tracepoints *tracepoints,
                               const struct tracepoint_format *format)
{
    SCOPED_TEXT text = text_empty(tracepoints->recording->context);
    struct tep_event *parsed = NULL;
    unsigned long_size = tep_get_long_size(tracepoints->library) == 4 ? 4 : 8;
    if (!tracepoint_format_prepare(format, long_size, &text) || context_failed(text.context))
        return NULL;
    enum tep_errno error =
        tep_parse_format(tracepoints->library, &parsed, text.bytes, text.length, format->system);
    if (error == TEP_ERRNO__MEM_ALLOC_FAILED)
        fail_for_memory(tracepoints);
    return error ? NULL : parsed;
}

static void add_format(void *argument, const struct tracepoint_format *format)
{
    struct tracepoints *tracepoints = argument;
    struct tep_event *parsed = NULL;
    vec_for_each (item, &tracepoints->recording->events.all) {
        const struct event *event = *item;
        if (event->attr.type != EVENT_TRACEPOINT || event->attr.config != format->id ||
            tracepoints->formats[event->index])
            continue;
        if (!parsed && !(parsed = parse(tracepoints, format)))
            return;
        tracepoints->formats[event->index] = parsed;
    }
}

static void add_string(void *argument, u64 address, struct record_text string)
{
    struct tracepoints *tracepoints = argument;
    SCOPED_TEXT quoted = text_empty(tracepoints->recording->context);
    text_format(&quoted, "\"%.*s\"", (int)string.length, string.bytes);
    // The library looks for a newline's escape at the end, whatever the length.
    if (string.length >= 2 && quoted.length &&
        tep_register_print_string(tracepoints->library, text_string(&quoted), address) != 0)
        fail_for_memory(tracepoints);
}

static void load_formats(struct tracepoints *tracepoints)
{
    tep_set_loglevel(TEP_LOG_NONE);
    trace_seq_init(&tracepoints->printed);
    tracepoints->library = tep_alloc();
    if (!tracepoints->library || !add_functions(tracepoints))
        fail_for_memory(tracepoints);
    else
        tracing_data_visit(
            tracepoints->recording,
            &(struct tracing_visitor){set_machine, add_format, add_string, tracepoints});
}

static bool has_tracepoints(const struct recording *recording)
{
    vec_for_each (event, &recording->events.all)
        if ((*event)->attr.type == EVENT_TRACEPOINT)
            return true;
    return false;
}

struct tracepoints *tracepoints_create(struct recording *recording,
                                       const struct kernel_namer *namer)
{
    struct context *context = recording->context;
    struct tracepoints *tracepoints = mem_alloc(context, sizeof *tracepoints);
    if (!tracepoints)
        return NULL;
    *tracepoints = (struct tracepoints){
        .recording = recording,
        .namer = namer ? *namer : (struct kernel_namer){0},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .data = text_empty(context),
        .symbol = text_empty(context),
    };
    if (has_tracepoints(recording)) {
        tracepoints->event_count = recording->events.all.count;
        tracepoints->formats =
            mem_alloc_array(context, MEMORY_GENERAL, tracepoints->event_count, sizeof(void *));
        if (tracepoints->formats)
            load_formats(tracepoints);
    }
    if (!context_failed(context))
        return tracepoints;
    tracepoints_destroy(tracepoints);
    return NULL;
}

void tracepoints_destroy(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    if (tracepoints->printed.buffer)
        trace_seq_destroy(&tracepoints->printed);
    if (tracepoints->library)
        tep_free(tracepoints->library);
    text_free(&tracepoints->data);
    text_free(&tracepoints->symbol);
    pthread_mutex_destroy(&tracepoints->lock);
    mem_free(tracepoints->recording->context, tracepoints->formats);
    mem_free(tracepoints->recording->context, tracepoints);
}

// Tabs and newlines pass only where the format itself has them; otherwise they come from a name.
static void append_printed(const struct tep_event *format, const char *printed, struct text *text)
{
    const char *layout = format->print_fmt.format ? format->print_fmt.format : "";
    bool has_layout = strstr(layout, "\\n") || strstr(layout, "\\t") || strpbrk(layout, "\t\n");
    while (*printed) {
        size_t length = strcspn(printed, has_layout ? "\t\n" : "");
        text_add_printable(text, printed, length);
        printed += length;
        if (*printed)
            text_add_char(text, *printed++);
    }
}

// Prints one field, or with a null `field` the sample. False if the data does not fit the format.
static bool print(struct tracepoints *tracepoints, struct tep_event *format,
                  struct tep_format_field *field, struct cursor raw, s32 cpu, struct text *text)
{
    raw.swap = tep_is_file_bigendian(tracepoints->library) != HOST_IS_BIG_ENDIAN;
    enum tracepoint_verdict verdict = tracepoint_guard(format, raw);
    if (verdict == TRACEPOINT_DAMAGED)
        return false;
    struct text *data = &tracepoints->data;
    data->length = 0;
    text_append(data, raw.at, cursor_left(&raw));
    text_repeat(data, 0, DATA_PADDING);
    if (context_failed(data->context))
        return true;

    struct trace_seq *printed = &tracepoints->printed;
    struct tep_record record = {.data = data->bytes, .size = (int)cursor_left(&raw), .cpu = cpu};
    trace_seq_reset(printed);
    int flags = format->flags;
    if (verdict == TRACEPOINT_FIELDS_ONLY)
        format->flags |= (int)TEP_EVENT_FL_FAILED;
    if (field)
        tep_print_field_content(printed, record.data, record.size, field);
    else
        tep_print_event(tracepoints->library, printed, &record, "%s", TEP_PRINT_INFO);
    format->flags = flags;
    trace_seq_terminate(printed);
    if (printed->state == TRACE_SEQ__GOOD)
        append_printed(format, printed->buffer, text);
    else
        fail_for_memory(tracepoints);
    return true;
}

void tracepoints_append(struct tracepoints *tracepoints, const struct event *event,
                        const struct sample *sample, struct cursor raw, struct text *text)
{
    if (event->attr.type != EVENT_TRACEPOINT || !event_samples(event, SAMPLE_RAW))
        return;
    const struct recording *recording = tracepoints->recording;
    struct tep_event *format =
        event->index < tracepoints->event_count ? tracepoints->formats[event->index] : NULL;
    if (!format) {
        context_warn(recording->context,
                     "%s: the format of %s is missing or damaged; its fields are not shown",
                     recording->name, event->name);
        return;
    }
    pthread_mutex_lock(&tracepoints->lock);
    bool fits = print(tracepoints, format, NULL, raw, sample->stamp.cpu, text);
    pthread_mutex_unlock(&tracepoints->lock);
    if (!fits)
        context_warn(recording->context,
                     "%s: some samples of %s do not fit its format; their fields are not shown",
                     recording->name, event->name);
}

bool tracepoints_find_field(struct tracepoints *tracepoints, const struct event *event,
                            const char *name, unsigned number, struct tracepoint_field *field)
{
    const struct tep_event *format =
        event->index < tracepoints->event_count ? tracepoints->formats[event->index] : NULL;
    struct tep_format_field *found = format ? format->format.fields : NULL;
    while (found && (name ? !same_text(found->name, name) : number--))
        found = found->next;
    if (found)
        *field = (struct tracepoint_field){found->name, (unsigned)found->size,
                                           found->flags & TEP_FIELD_IS_STRING, found};
    return found;
}

void tracepoints_append_field(struct tracepoints *tracepoints, const struct event *event,
                              struct cursor raw, const struct tracepoint_field *field,
                              struct text *text)
{
    pthread_mutex_lock(&tracepoints->lock);
    print(tracepoints, tracepoints->formats[event->index], field->description, raw, 0, text);
    pthread_mutex_unlock(&tracepoints->lock);
}
