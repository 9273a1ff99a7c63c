// Folded stacks, as flame graph tools read them: "COMM;OUTER;INNER WEIGHT", in the order of the
// text.
#include "analysis/profile.h"
#include "base/context.h"
#include "output/digits.h"
#include "output/export/export.h"

#define LARGEST_LINE_TABLE (48 * MIB)

struct folder {
    struct export_job *job;
    struct tally *lines;
    struct text event; // the name of the one that is written; empty until it is known
    bool has_met_event;
    struct text line;
};

// Control characters have been escaped in the same way already.
static void add_name(struct text *line, const char *name)
{
    for (const char *end;; name = end + 1) {
        end = strchrnul(name, ';');
        text_append(line, name, (size_t)(end - name));
        if (!*end)
            return;
        text_add(line, "\\x3b");
    }
}

// Code with no symbol goes by its binary's name, in brackets.
static void add_frame(struct text *line, struct places *places, const struct place *place)
{
    text_add_char(line, ';');
    if (place->kind != PLACE_ADDRESS) {
        add_name(line, place_name(places, place, true));
        return;
    }
    const char *binary = places_string(places, place_origin(places, place)->name);
    text_add(line, *binary == '[' ? "" : "[");
    add_name(line, binary);
    text_add(line, *binary == '[' ? "" : "]");
}

static bool is_same_function(const struct place *a, const struct place *b)
{
    return a->origin == b->origin && a->kind == b->kind &&
           (a->kind == PLACE_ADDRESS || a->value == b->value);
}

static void fold(struct text *line, struct places *places, struct stack *stack)
{
    line->length = 0;
    add_name(line, places_string(places, stack->circumstances.comm));
    bool reaches_ip = false;
    while (cursor_left(&stack->chain)) {
        struct place place = unpack_place(&stack->chain);
        add_frame(line, places, &place);
        if (place.kind != PLACE_INLINED)
            reaches_ip = is_same_function(&place, &stack->ip);
    }
    if (!reaches_ip)
        add_frame(line, places, &stack->ip);
}

// Events have different units, so only one is written: the first that has samples, unless one was
// named. Returns its name.
static const char *choose_event(struct folder *folder, const struct profile *profile)
{
    const struct recording *recording = folder->job->recording;
    for (size_t i = 0; i < recording->events.all.count; i++) {
        const char *name = recording->events.all.items[i]->name;
        bool has_samples = profile->totals.items[i].shown.count;
        if (has_samples && !folder->event.length)
            text_add(&folder->event, name);
        if (same_text(name, text_string(&folder->event)))
            folder->has_met_event = true;
        else if (has_samples && !folder->job->options->event)
            context_warn(profile->context,
                         "%s: the samples of %s are left out, since these stacks are of %s; "
                         "--event chooses",
                         recording->name, name, text_string(&folder->event));
    }
    return text_string(&folder->event);
}

static void add_profile(struct folder *folder, struct profile *profile)
{
    const char *event = choose_event(folder, profile);
    struct event *const *events = folder->job->recording->events.all.items;
    bool counts_samples = folder->job->options->weight == WEIGHT_SAMPLES;
    if (!profile_rewind(profile))
        return;
    for (struct stack stack; profile_next(profile, &stack);) {
        if (!same_text(events[stack.circumstances.event]->name, event))
            continue;
        fold(&folder->line, &profile->places, &stack);
        u64 *weight = context_failed(profile->context)
                          ? NULL
                          : tally_values(folder->lines, folder->line.bytes, folder->line.length);
        if (!weight)
            return;
        *weight += counts_samples ? stack.count : stack.period;
        if (!tally_settle(folder->lines))
            return;
    }
}

// Readers take a line that ends in two numbers for a comparison of two profiles, so the space in a
// last name such as "stub 12" is escaped.
static void add_line(struct text *text, const char *line, size_t size, u64 weight)
{
    size_t number = size;
    while (number && (line[number - 1] == '.' || (u8)(line[number - 1] - '0') < 10))
        number--;
    bool ends_in_number = number && number < size && line[number - 1] == ' ';
    text_append(text, line, ends_in_number ? number - 1 : size);
    if (ends_in_number) {
        text_add(text, "\\x20");
        text_append(text, line + number, size - number);
    }
    char *at = text_reserve(text, 34);
    if (at)
        text_commit(text, PUT_LITERAL(put_decimal(PUT_LITERAL(at, " "), weight, 0, ' '), "\n"));
}

static void write_lines(struct tally *lines, struct output *output)
{
    if (!tally_rewind(lines))
        return;
    for (struct tally_entry entry; tally_next(lines, &entry) && output_flush_if_full(output);)
        add_line(&output->buffer, (const char *)entry.key, entry.size, entry.values[0]);
}

static void write_folded(struct export_job *job)
{
    static const struct profile_options wanted = {
        .details = DETAIL_COMM | DETAIL_DSO | DETAIL_SYMBOL,
        .chain_details = DETAIL_DSO | DETAIL_SYMBOL,
        .starts_with_callers = true,
    };
    struct context *context = job->context;
    struct folder folder = {
        .job = job,
        .lines = tally_create(context, (struct tally_shape){1, 1},
                              context_share(context, 20, LARGEST_LINE_TABLE)),
        .event = text_empty(context),
        .line = text_empty(context),
    };
    const char *event = job->options->event;
    text_add(&folder.event, event ? event : "");
    for (bool has_input = folder.lines; has_input; has_input = export_next_input(job)) {
        struct profile *profile = profile_collect(job->recording, job->analysis, &wanted);
        if (profile)
            add_profile(&folder, profile);
        profile_destroy(profile);
    }
    if (event && !folder.has_met_event)
        context_fail(context, FAILURE_USAGE, "--event: '%s' was not recorded", event);
    if (!context_failed(context))
        write_lines(folder.lines, job->output);
    tally_destroy(folder.lines);
    text_free(&folder.event);
    text_free(&folder.line);
}

const struct export_format folded_format = {
    .name = "folded",
    .marks = {".folded", ".collapsed"},
    .target = EXPORT_TO_TEXT,
    .extras = EXPORT_EVENT | EXPORT_WEIGHT,
    .merges = true,
    .write = write_folded,
};
