// A worker goes over its batch three times: it finds every sample's frames, names them all at once,
// and writes the text.
#include "output/script.h"

#include "base/context.h"
#include "base/workers.h"
#include "output/record_text.h"
#include "output/script_line.h"
#include "perfdata/tracepoint.h"

#define LARGEST_BUFFER (3 * MIB / 2)
#define NAMING_FIELDS (FIELD(SYM) | FIELD(SRCLINE))

// An item that is to be shown. Its frames are consecutive: the ip, the data address, the chain.
struct shown_item {
    u32 item, first_frame;
    u32 chain_count;
    bool has_ip, has_data;
};

struct script_worker {
    frame_vec frames;
    VEC(const struct frame_names *) names;
    VEC(struct shown_item) shown;
    struct text text;
    const struct event *event; // the last one met, and its fields
    field_set fields;
    char padding[64]; // keeps the next worker's state off these cache lines
};

struct script {
    struct context *context;
    const struct script_options *options;
    struct output *output;
    struct machine *machine;
    struct field_choices choices;
    struct filter filter;
    struct script_style style;
    struct name_cache *names; // null if nothing needs a name
    size_t buffer_size;
    size_t *data_source_width; // for the worker whose turn it is; null if no event shows the field
    struct script_worker **workers;

    struct name_reader *kernel_names; // for tracepoints
};

static ALWAYS_INLINE field_set fields_for(const struct script *script, struct script_worker *state,
                                          const struct event *event)
{
    if (UNLIKELY(state->event != event)) {
        state->event = event;
        state->fields =
            event ? fields_of_event(&script->choices, event, !script->options->hides_chains) : 0;
    }
    return state->fields;
}

static bool shows_chain(const struct script *script, field_set fields, const struct event *event)
{
    return fields & FIELD(IP) && !script->options->hides_chains && event_has_chains(event);
}

static bool is_page_fault(const struct event *event)
{
    u64 config = event->attr.config;
    return event->attr.type == EVENT_SOFTWARE &&
           (config == SOFTWARE_PAGE_FAULTS || config == SOFTWARE_MINOR_FAULTS ||
            config == SOFTWARE_MAJOR_FAULTS);
}

static struct frame data_frame(struct walker *walker, u64 address)
{
    struct frame frame = walker_frame(walker, address, MODE_USER, false);
    return frame.binary ? frame : walker_frame(walker, address, MODE_KERNEL, false);
}

static bool passes_dso_filter(const struct filter *filter, const struct frame *ip)
{
    return !filter->dsos.strings.count ||
           (ip->binary &&
            filter_passes_dso(filter, ip->binary->shown_name, ip->binary->shown_path));
}

static ALWAYS_INLINE bool gather_sample(const struct script *script, struct script_worker *state,
                                        struct worker *worker, u32 index)
{
    const struct batch_item *item = &worker->batch.items.items[index];
    const struct filter *filter = &script->filter;
    struct walker *walker = &worker->walker;
    field_set fields = fields_for(script, state, item->event);
    struct sample sample;
    struct sample_extras extras;
    if (!fields || !walker_begin(walker, &worker->batch, item, &sample) ||
        !filter_passes_moment(filter, &sample.stamp) ||
        !filter_passes_task(filter, &sample.stamp, walker->view->name))
        return true;
    if (UNLIKELY(fields & FIELDS_FROM_EXTRAS) && !sample_parse_extras(&sample, &extras)) {
        walker->totals.malformed_samples++;
        return true;
    }
    struct frame ip = walker_frame(walker, sample.ip, sample_mode(&sample), false);
    if (!passes_dso_filter(filter, &ip))
        return true;
    frame_vec *frames = &state->frames;
    bool has_chain = shows_chain(script, fields, item->event);
    struct shown_item shown = {
        .item = index,
        .first_frame = (u32)frames->count,
        .has_ip = (fields & FIELD(IP) && !has_chain) || filter->symbols.strings.count,
        .has_data = fields & FIELD(ADDR) && is_page_fault(item->event),
    };
    if ((shown.has_ip && !vec_push(script->context, frames, ip)) ||
        (shown.has_data && !vec_push(script->context, frames, data_frame(walker, sample.address))))
        return false;
    size_t before = frames->count;
    if (has_chain &&
        !walker_add_chain(walker, &sample, batch_deferred_chain(&worker->batch, item), frames))
        return false;
    shown.chain_count = (u32)(frames->count - before);
    return vec_push(script->context, &state->shown, shown);
}

static bool gather(const struct script *script, struct script_worker *state, struct worker *worker)
{
    state->frames.count = state->shown.count = 0;
    for (u32 i = 0; i < worker->batch.items.count; i++)
        if (LIKELY(worker->batch.items.items[i].type == RECORD_SAMPLE)
                ? !gather_sample(script, state, worker, i)
                : !vec_push(script->context, &state->shown, (struct shown_item){.item = i}))
            return false;
    return true;
}

static void append_record(const struct script *script, struct script_worker *state,
                          const struct batch *batch, const struct batch_item *item)
{
    struct record record = batch_record(batch, item);
    struct sample stamped = {.stamp = record_stamp(&record), .misc = record.misc};
    const struct task_view *task = &batch->views.items[item->view];
    if (item->event) {
        if (!item->event->in_trailer.size) // there is no trailer, so the record speaks for itself
            stamped.stamp = (struct stamp){.pid = task->pid, .tid = task->tid};
        if (!filter_passes_moment(&script->filter, &(struct stamp){.cpu = stamped.stamp.cpu}))
            return;
        field_set fields = fields_for(script, state, item->event);
        struct script_line line = {.style = &script->style,
                                   .fields = fields,
                                   .task = task,
                                   .sample = &stamped,
                                   .record_type = record.type,
                                   .has_chain = shows_chain(script, fields, item->event)};
        script_append_record_start(&line, &state->text);
    }
    record_append_text(&record, &state->text);
}

static struct named_frames frames_from(const struct script *script,
                                       const struct script_worker *state, size_t first,
                                       size_t count)
{
    if (!count)
        return (struct named_frames){0};
    return (struct named_frames){state->frames.items + first,
                                 script->names ? state->names.items + first : NULL, count};
}

static bool passes_symbol_filter(const struct filter *filter, struct named_frames ip)
{
    const struct name *name = ip.names[0]->symbol;
    return filter_passes_symbol(filter, name ? name->text : NULL, name ? name->length : 0,
                                ip.frames->offset);
}

static ALWAYS_INLINE void append_sample(const struct script *script, struct script_worker *state,
                                        const struct batch *batch, const struct shown_item *shown)
{
    const struct batch_item *item = &batch->items.items[shown->item];
    struct named_frames ip = frames_from(script, state, shown->first_frame, shown->has_ip);
    size_t next = shown->first_frame + shown->has_ip;
    struct sample sample;
    if (!batch_sample(batch, item, &sample) || (script->filter.symbols.strings.count && ip.names &&
                                                !passes_symbol_filter(&script->filter, ip)))
        return;
    field_set fields = fields_for(script, state, item->event);
    bool has_chain = shows_chain(script, fields, item->event);
    struct script_line line = {
        .style = &script->style,
        .fields = fields,
        .event = item->event,
        .task = &batch->views.items[item->view],
        .sample = &sample,
        .record_type = RECORD_SAMPLE,
        .has_chain = has_chain,
        .code =
            has_chain ? frames_from(script, state, next + shown->has_data, shown->chain_count) : ip,
        .data = frames_from(script, state, next, shown->has_data),
        .data_source_width = script->data_source_width,
    };
    script_append_sample(&line, &state->text);
}

static bool deliver(const struct script *script, struct script_worker *state, struct worker *worker)
{
    size_t length = state->text.length;
    state->text.length = 0;
    return worker_take_turn(worker) && output_write(script->output, state->text.bytes, length);
}

static bool write_batch(const struct script *script, struct script_worker *state,
                        struct worker *worker)
{
    if (script->data_source_width && !worker_take_turn(worker))
        return false;
    vec_for_each (shown, &state->shown) {
        const struct batch_item *item = &worker->batch.items.items[shown->item];
        if (LIKELY(item->type == RECORD_SAMPLE))
            append_sample(script, state, &worker->batch, shown);
        else
            append_record(script, state, &worker->batch, item);
        // Once it is this batch's turn, the text goes out in pieces that stay in the cache.
        if (state->text.length > 60 * KIB &&
            (state->text.length > script->buffer_size || worker_has_turn(worker)) &&
            !deliver(script, state, worker))
            return false;
    }
    return deliver(script, state, worker);
}

static void process(void *argument, struct worker *worker)
{
    struct script *script = argument;
    struct script_worker *state = script->workers[worker->index];
    if (!state) {
        state = script->workers[worker->index] = mem_alloc(script->context, sizeof *state);
        if (!state)
            return;
        state->text = text_empty(script->context);
        state->text.kind = state->frames.kind = state->names.kind = state->shown.kind =
            MEMORY_BATCHES;
    }
    if (!gather(script, state, worker))
        return;
    if (!script->names) {
        write_batch(script, state, worker);
        return;
    }
    if (vec_reserve(script->context, &state->names, state->frames.count + NAMES_AHEAD) &&
        name_cache_lookup(script->names, worker->index, state->frames.items, state->frames.count,
                          state->names.items))
        write_batch(script, state, worker);
    name_cache_release(script->names, worker->index);
}

static bool name_kernel_address(void *argument, u64 address, struct text *name, u64 *start)
{
    struct script *script = argument;
    struct binary *kernel = script->machine->kernel;
    struct image *image = kernel ? locator_image(script->machine->locator, kernel) : NULL;
    struct frame_query query = {.binary = kernel, .offset = address, .symbol = NO_SYMBOL};
    if (!script->kernel_names)
        script->kernel_names = name_reader_create(script->context, NAME_RAW);
    if (!image || !script->kernel_names ||
        !queries_find_symbols(image, &query, 1, LOOKUP_REPEATED) || query.symbol == NO_SYMBOL)
        return false;
    append_symbol_name(script->kernel_names, kernel, query.symbol, query.name_hint, name);
    *start = address - query.symbol_offset;
    return true;
}

static bool prepare(struct script *script, struct recording *recording,
                    const struct analysis_options *analysis)
{
    struct context *context = script->context;
    const struct script_options *options = script->options;
    if (!field_choices_parse(context, options->field_lists, options->field_list_count,
                             &script->choices) ||
        !field_choices_check(&script->choices, recording) ||
        !filter_init(&script->filter, recording, &analysis->filter) ||
        !(script->machine = machine_create(recording, &analysis->search)))
        return false;
    field_set all = 0;
    bool shows_inlines = false;
    vec_for_each (event, &recording->events.all) {
        field_set fields = fields_of_event(&script->choices, *event, !options->hides_chains);
        all |= fields;
        shows_inlines |= analysis->naming.shows_inlines && shows_chain(script, fields, *event);
        script->style.event_name_width =
            MAX(script->style.event_name_width, strlen((*event)->name));
    }
    if (all & FIELD(DATA_SRC))
        script->data_source_width = mem_alloc(context, sizeof *script->data_source_width);
    script->style.shows_nanoseconds = options->shows_nanoseconds;
    script->style.shows_chain_offsets = options->shows_chain_offsets;
    script->style.tracepoints =
        tracepoints_create(recording, &(struct kernel_namer){name_kernel_address, script});
    enum debug_wanted wanted =
        (all & FIELD(SRCLINE) ? DEBUG_LINES : 0) | (shows_inlines ? DEBUG_INLINES : 0);
    if (all & NAMING_FIELDS || wanted || script->filter.symbols.strings.count)
        script->names =
            name_cache_create(script->machine->locator, context, &analysis->naming, wanted);
    script->buffer_size =
        MIN(context_share(context, 8, SIZE_MAX) / workers_allowed(context), LARGEST_BUFFER);
    script->workers =
        mem_alloc_array(context, MEMORY_GENERAL, workers_allowed(context), sizeof(void *));
    return !context_failed(context);
}

static void clean_up(struct script *script)
{
    struct context *context = script->context;
    for (unsigned i = 0; script->workers && i < workers_allowed(context); i++) {
        struct script_worker *state = script->workers[i];
        if (!state)
            continue;
        vec_free(context, &state->frames);
        vec_free(context, &state->names);
        vec_free(context, &state->shown);
        text_free(&state->text);
        mem_free(context, state);
    }
    mem_free(context, script->workers);
    mem_free(context, script->data_source_width);
    name_cache_destroy(script->names);
    name_reader_destroy(script->kernel_names);
    tracepoints_destroy(script->style.tracepoints);
    machine_destroy(script->machine);
    filter_free(context, &script->filter);
}

bool script_write(struct recording *recording, const struct analysis_options *analysis,
                  const struct script_options *options, struct output *output)
{
    struct script script = {.context = recording->context, .options = options, .output = output};
    struct consumer consumer = {
        .sequencing = {.shown_records = options->shown_records,
                       .shows_rounds = options->shows_rounds},
        .process = process,
        .argument = &script,
    };
    if (prepare(&script, recording, analysis) &&
        pipeline_run(recording, script.machine, analysis, &consumer, NULL))
        locator_warn_of_missing(script.machine->locator);
    clean_up(&script);
    return !context_failed(recording->context);
}
