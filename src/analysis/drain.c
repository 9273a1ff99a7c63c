// Turns raw stacks into stacks of places: each distinct frame is named and packed once, and a
// stack's key is its frames' bytes one after another.
#include "analysis/branches.h"
#include "analysis/raw_stacks.h"
#include "base/context.h"
#include "base/workers.h"

#define PREFETCH_DISTANCE 8
#define SOURCE_DETAILS (DETAIL_LINE | DETAIL_FILE)

// A function at a frame, as strings. The last of a frame's is the real one, and has no name here.
struct source_ids {
    u32 function, line;
};

// Frames of a chain, packed in the order of the report.
struct packed_chain {
    u32 at, size;
    u32 parent;                     // as in circumstances
    u32 start_mark, innermost_size; // of the innermost frame, if it is inlined
};

struct named_frame {
    u32 first_source, source_count;
    u32 split_mark;
    struct packed_chain in_chain;
    u8 ip_size;     // its packing as an ip, which follows that in a chain
    bool is_ip;     // of some stack
    bool is_hidden; // the filters on code reject it as an ip
};

struct drainer {
    const struct drain *drain;
    struct context *context;
    struct places *places;
    struct raw_stacks *raw;
    bool needs_symbols;
    enum debug_wanted wanted;

    VEC(struct frame_query) queries;
    struct named_frame *named;  // one for each raw frame
    struct packed_chain *tails; // one for each raw tail
    struct place *whole; // one for each raw frame, with every detail; null if none are needed
    struct text packed;

    pthread_mutex_t lock; // for the rest, and for the places' strings
    size_t next_query;
    VEC(struct source_ids) sources;
    struct text scratch;
};

struct source_visit {
    struct drainer *drainer;
    const struct frame_query *queries;
};

static u32 intern_scratch(struct drainer *drainer)
{
    size_t length = drainer->scratch.length;
    drainer->scratch.length = 0;
    return length ? string_table_add(drainer->context, &drainer->places->strings,
                                     drainer->scratch.bytes, length)
                  : NO_ID;
}

static void add_sources(void *argument, size_t index, const struct source_frame *frames,
                        size_t count)
{
    const struct source_visit *visit = argument;
    struct drainer *drainer = visit->drainer;
    struct named_frame *named = &drainer->named[visit->queries[index].tag];
    pthread_mutex_lock(&drainer->lock);
    named->first_source = (u32)drainer->sources.count;
    named->in_chain.start_mark = mark_of_inlined_start(frames, count);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            append_function_name(&frames[i], drainer->drain->naming, &drainer->scratch);
        struct source_ids source = {.function = intern_scratch(drainer)};
        append_source_line(&frames[i], drainer->drain->naming, &drainer->scratch);
        source.line = intern_scratch(drainer) + 1;
        named->source_count += vec_push(drainer->context, &drainer->sources, source);
    }
    pthread_mutex_unlock(&drainer->lock);
}

// Only a binary with inlined frames is worth reading names for.
static bool mark_split_symbols(struct drainer *drainer, const struct frame_query *queries,
                               size_t count)
{
    bool has_inlines = false;
    for (size_t i = 0; i < count && drainer->wanted & DEBUG_INLINES; i++)
        has_inlines |= drainer->named[queries[i].tag].in_chain.start_mark != 0;
    struct name_reader *reader =
        has_inlines ? name_reader_create(drainer->context, NAME_RAW) : NULL;
    SCOPED_TEXT name = text_empty(drainer->context);
    u32 mark = 0;
    for (const struct frame_query *query = queries; reader && query < queries + count; query++) {
        if (query->symbol == NO_SYMBOL)
            continue;
        if (query == queries || query->symbol != query[-1].symbol) {
            name.length = 0;
            append_symbol_name(reader, query->binary, query->symbol, query->name_hint, &name);
            mark = mark_of_split_symbol(reader);
        }
        drainer->named[query->tag].split_mark = mark;
    }
    name_reader_destroy(reader);
    return !context_failed(drainer->context);
}

static void answer_queries(void *argument)
{
    struct drainer *drainer = argument;
    for (;;) {
        pthread_mutex_lock(&drainer->lock);
        size_t left = drainer->queries.count - drainer->next_query;
        struct frame_query *queries = left ? &drainer->queries.items[drainer->next_query] : NULL;
        size_t count = left ? queries_group_size(queries, left) : 0;
        drainer->next_query += count;
        pthread_mutex_unlock(&drainer->lock);
        struct image *image =
            count ? locator_image(drainer->drain->profile->machine->locator, queries->binary)
                  : NULL;
        if (!image || !queries_find_symbols(image, queries, count, drainer->drain->pattern) ||
            !queries_find_sources(image, queries, count, drainer->wanted, add_sources,
                                  &(struct source_visit){drainer, queries}) ||
            !mark_split_symbols(drainer, queries, count))
            return;
    }
}

static u32 origin_of(struct drainer *drainer, const struct frame *frame, bool is_named)
{
    struct binary *binary = frame->binary;
    const char *name = !binary                                ? "[unknown]"
                       : drainer->drain->options->shows_paths ? binary->shown_path
                                                              : binary->shown_name;
    struct origin origin = {
        .binary = binary,
        .image = is_named && binary ? binary->image : NULL,
        .name = string_table_add(drainer->context, &drainer->places->strings, name, strlen(name)),
        .level = level_of_mode(frame->mode),
    };
    return places_add_origin(drainer->places, origin);
}

// Drops what the details do not tell apart.
static void add_place(struct drainer *drainer, struct place place, unsigned details)
{
    if (!(details & NAMED_DETAILS))
        place.value = 0;
    if (!(details & SOURCE_DETAILS))
        place.line = 0;
    if (!(details & DETAIL_OFFSET) && (place.line || !(details & DETAIL_LINE)))
        place.offset = 0;
    if (!(details & DETAIL_START))
        place.start = 0;
    char *room = text_reserve(&drainer->packed, LARGEST_PACKED_PLACE);
    if (room)
        text_commit(&drainer->packed, (char *)pack_place((u8 *)room, &place));
}

static void add_chain_places(struct drainer *drainer, struct place place, struct named_frame *named)
{
    const struct profile_options *options = drainer->drain->options;
    u32 count = place.kind == PLACE_SYMBOL ? named->source_count : MIN(named->source_count, 1U);
    if (!count)
        add_place(drainer, place, options->chain_details);
    for (u32 i = 0; i < count; i++) {
        u32 depth = options->starts_with_callers ? count - 1 - i : i;
        struct source_ids source = drainer->sources.items[named->first_source + depth];
        struct place level = place;
        level.line = source.line;
        if (depth + 1 < count) {
            level.kind = PLACE_INLINED;
            level.value = source.function;
        }
        size_t start = drainer->packed.length;
        add_place(drainer, level, options->chain_details);
        if (depth == 0 && count > 1)
            named->in_chain.innermost_size = (u32)(drainer->packed.length - start);
    }
}

static bool passes_filters(struct drainer *drainer, const struct frame *frame,
                           const struct place *place)
{
    const struct filter *filter = &drainer->drain->profile->filter;
    const struct binary *binary = frame->binary;
    if (filter->dsos.strings.count &&
        !(binary && filter_passes_dso(filter, binary->shown_name, binary->shown_path)))
        return false;
    if (!filter->symbols.strings.count)
        return true;
    const char *name =
        place->kind == PLACE_SYMBOL ? place_name(drainer->places, place, true) : NULL;
    return filter_passes_symbol(filter, name, name ? strlen(name) : 0, frame->offset);
}

static u32 as_parent(struct drainer *drainer, const struct place *place)
{
    if (!drainer->drain->parent || place->kind != PLACE_SYMBOL)
        return 0;
    const char *name = place_name(drainer->places, place, true);
    return regexec(drainer->drain->parent, name, 0, NULL, 0) == 0
               ? string_table_add(drainer->context, &drainer->places->strings, name, strlen(name)) +
                     1
               : 0;
}

// As in perf, an ip with no symbol is shown by its offset in the file, and a caller by its address.
static void pack_frame(struct drainer *drainer, const struct frame_query *query, u32 origin)
{
    const struct frame *frame = &drainer->raw->frames.items[query->tag];
    struct named_frame *named = &drainer->named[query->tag];
    struct place place = {origin, PLACE_ADDRESS, frame->address, .offset = frame->offset};
    if (query->symbol != NO_SYMBOL)
        place = (struct place){origin, PLACE_SYMBOL, query->symbol, .offset = query->symbol_offset,
                               .start = frame->offset - query->symbol_offset};
    else if (drainer->drain->options->shows_offsets)
        place.value = frame->offset;
    size_t start = drainer->packed.length;
    if (drainer->drain->options->chain_details)
        add_chain_places(drainer, place, named);
    named->in_chain.at = (u32)start;
    named->in_chain.size = (u32)(drainer->packed.length - start);
    named->in_chain.parent = as_parent(drainer, &place);
    place.line = named->source_count ? drainer->sources.items[named->first_source].line : 0;
    place.value = place.kind == PLACE_ADDRESS ? frame->offset : place.value;
    if (drainer->whole)
        drainer->whole[query->tag] = place;
    if (!named->is_ip)
        return;
    named->is_hidden = !passes_filters(drainer, frame, &place);
    add_place(drainer, place, drainer->drain->options->details);
    named->ip_size = (u8)(drainer->packed.length - start - named->in_chain.size);
}

// Null unless every stack will be shown whole.
static struct name_stock *create_stock(const struct drainer *drainer)
{
    const struct drain *drain = drainer->drain;
    const struct filter *filter = &drain->profile->filter;
    if (!drain->options->names_ips || !drain->may_start_threads || drain->parent || drain->leaf ||
        drain->options->hides_unresolved || filter->dsos.strings.count ||
        filter->symbols.strings.count || drainer->raw->facts.count)
        return NULL;
    return name_stock_create(drainer->context, drain->naming->style, drainer->queries.count);
}

static bool pack_frames(struct drainer *drainer)
{
    struct name_stock *stock = create_stock(drainer);
    const struct frame *frames = drainer->raw->frames.items, *previous = NULL;
    u32 origins[2]; // of the binary in hand, without and with a symbol
    vec_for_each (query, &drainer->queries) {
        const struct frame *frame = &frames[query->tag];
        if (vec_last(&drainer->queries) - query >= PREFETCH_DISTANCE) {
            __builtin_prefetch(&frames[query[PREFETCH_DISTANCE].tag]);
            __builtin_prefetch(&drainer->named[query[PREFETCH_DISTANCE].tag]);
        }
        if (!previous || previous->binary != frame->binary || previous->mode != frame->mode)
            origins[0] = origins[1] = NO_ID;
        previous = frame;
        bool is_named = query->symbol != NO_SYMBOL;
        if (origins[is_named] == NO_ID &&
            (origins[is_named] = origin_of(drainer, frame, is_named)) == NO_ID)
            break;
        pack_frame(drainer, query, origins[is_named]);
        if (stock && is_named &&
            (drainer->named[query->tag].is_ip || drainer->drain->options->names_callers))
            name_stock_order(stock, origins[is_named], query);
    }
    if ((drainer->places->stock = stock))
        name_stock_start(stock);
    return !context_failed(drainer->context);
}

static bool name_frames(struct drainer *drainer)
{
    size_t count = drainer->raw->frames.count;
    drainer->named =
        mem_alloc_array(drainer->context, MEMORY_TABLES, count, sizeof *drainer->named);
    if (!drainer->named || !vec_reserve(drainer->context, &drainer->queries, count))
        return false;
    vec_for_each (stack, &drainer->raw->stacks)
        drainer->named[stack->ip].is_ip = true;
    for (size_t i = 0; drain_tests_samples(drainer->drain) && i < drainer->raw->facts.count; i++)
        drainer->named[drainer->raw->facts.items[i].second].is_ip = true;
    if ((drainer->raw->facts.count || drainer->drain->options->hides_unresolved) &&
        !(drainer->whole =
              mem_alloc_array(drainer->context, MEMORY_TABLES, count, sizeof *drainer->whole)))
        return false;
    for (u32 i = 0; i < count; i++)
        drainer->queries.items[i] = frame_query_for(&drainer->raw->frames.items[i], i);
    queries_sort(drainer->queries.items, drainer->queries.count = count);
    while (drainer->next_query < count && !drainer->queries.items[drainer->next_query].binary)
        drainer->next_query++;
    if (drainer->needs_symbols)
        workers_run(drainer->context, drainer->drain->may_start_threads ? 1 + count / 256 : 1,
                    answer_queries, drainer);
    return !context_failed(drainer->context) && pack_frames(drainer);
}

static void append_packed(const struct drainer *drainer, u32 at, u32 size, struct text *text)
{
    char *room = size ? text_reserve(text, size) : NULL; // `text` may be where the bytes are
    if (room)
        text_commit(text, mempcpy(room, drainer->packed.bytes + at, size));
}

// The frames as they are shown above `callee`.
static struct packed_chain above(const struct drainer *drainer, struct packed_chain chain,
                                 const struct named_frame *callee)
{
    if (chain.start_mark && callee->split_mark == chain.start_mark) {
        chain.at += drainer->drain->options->starts_with_callers ? 0 : chain.innermost_size;
        chain.size -= chain.innermost_size;
    }
    return chain;
}

// The frame's first place takes the note.
static void append_with_note(struct drainer *drainer, struct packed_chain frame, u64 note)
{
    char *room = frame.size ? text_reserve(&drainer->packed, LARGEST_PACKED_PLACE) : NULL;
    if (!room)
        return;
    struct cursor rest = cursor_over(drainer->packed.bytes + frame.at, frame.size, false);
    struct place first = unpack_place(&rest);
    u32 left = (u32)cursor_left(&rest);
    first.branch_note = note;
    text_commit(&drainer->packed, (char *)pack_place((u8 *)room, &first));
    append_packed(drainer, frame.at + frame.size - left, left, &drainer->packed);
}

static bool pack_tails(struct drainer *drainer)
{
    const struct raw_stacks *raw = drainer->raw;
    bool is_reversed = drainer->drain->options->starts_with_callers;
    bool has_notes = drainer->drain->options->history == HISTORY_WITH_NOTES;
    u64 note = 0;
    drainer->tails =
        mem_alloc_array(drainer->context, MEMORY_TABLES, raw->tails.count, sizeof *drainer->tails);
    for (size_t i = 0; drainer->tails && i < raw->tails.count; i++) {
        const struct raw_tail *tail = &raw->tails.items[i];
        struct packed_chain *packed = &drainer->tails[i];
        packed->at = (u32)drainer->packed.length;
        for (u32 j = 0; j < tail->count; j++) {
            u32 depth = is_reversed ? tail->count - 1 - j : j;
            const u32 *id = &raw->frame_ids.items[tail->first + depth];
            if (UNLIKELY(has_notes) && raw->frames.items[*id].mode == MODE_BRANCH_NOTE) {
                note = raw->frames.items[*id].offset;
                continue;
            }
            struct packed_chain frame = drainer->named[*id].in_chain;
            if (depth) {
                frame = above(drainer, frame, &drainer->named[id[-1]]);
            } else {
                packed->start_mark = frame.start_mark;
                packed->innermost_size = frame.innermost_size;
            }
            if (UNLIKELY(note))
                append_with_note(drainer, frame, note);
            else
                append_packed(drainer, frame.at, frame.size, &drainer->packed);
            note = 0;
            packed->parent = packed->parent ? packed->parent : frame.parent;
        }
        packed->size = (u32)drainer->packed.length - packed->at;
    }
    return !context_failed(drainer->context);
}

static void add_place_fact(struct text *facts, enum fact fact, struct place place,
                           const u64 *numbers, size_t count)
{
    u8 packed[LARGEST_PACKED_PLACE + 2 * LARGEST_PACKED_NUMBER];
    place.start = 0;
    place.line = fact == FACT_SIDE_LINE ? place.line : 0;
    u8 *end = pack_place(packed, &place);
    for (size_t i = 0; i < count; i++)
        end = pack_number(end, numbers[i]);
    facts_add(facts, fact, packed, (size_t)(end - packed));
}

static void add_side_facts(const struct drainer *drainer, const struct raw_facts *raw,
                           struct text *facts)
{
    u64 wanted = drainer->drain->options->facts;
    struct place side = drainer->whole[raw->side], place = side;
    bool is_named = side.kind != PLACE_ADDRESS;
    if (wanted & FACT(SIDE_DSO))
        facts_add_number(facts, FACT_SIDE_DSO, place_origin(drainer->places, &side)->name);
    if (wanted & FACT(SIDE_LINE))
        add_place_fact(facts, FACT_SIDE_LINE, side.line ? (struct place){.line = side.line} : side,
                       NULL, 0);
    if (wanted & FACT(SIDE_OFFSET))
        add_place_fact(facts, FACT_SIDE_OFFSET, side, NULL, 0);
    place.offset = 0;
    if (wanted & FACT(SIDE_SYMBOL))
        add_place_fact(facts, FACT_SIDE_SYMBOL, place, NULL, 0);
    if (wanted & FACT(SIDE_DATA)) {
        u64 address = drainer->raw->frames.items[raw->side].address;
        side.value = is_named ? side.value : address;
        add_place_fact(facts, FACT_SIDE_DATA, side, (u64[]){address, raw->is_code}, 2);
    }
    if (wanted & FACT(CACHE_LINE))
        add_place_fact(facts, FACT_CACHE_LINE, drainer->whole[raw->second], &(u64){(u32)raw->owner},
                       1);
}

// Appends what unpack_facts() reads.
static void append_facts(const struct drainer *drainer, const struct raw_facts *raw,
                         struct text *key)
{
    size_t at = key->length;
    text_repeat(key, 0, sizeof(u16));
    text_append(key, drainer->raw->fact_bytes.items + raw->at, raw->size);
    add_side_facts(drainer, raw, key);
    if (!context_failed(drainer->context))
        memcpy(key->bytes + at, &(u16){(u16)(key->length - at - sizeof(u16))}, sizeof(u16));
}

// The outermost function that matches becomes the ip, and the chain loses what it calls. The ip
// and the chain are at the end of the key.
static void ignore_callees(struct drainer *drainer, struct text *key, size_t ip_at)
{
    bool is_reversed = drainer->drain->options->starts_with_callers;
    struct cursor rest = cursor_over(key->bytes + ip_at, key->length - ip_at, false);
    unpack_place(&rest);
    struct cursor chain = rest, match = {0};
    while (cursor_left(&rest) && !(match.at && is_reversed)) {
        const u8 *start = rest.at;
        struct place place = unpack_place(&rest);
        if (place.kind == PLACE_SYMBOL &&
            regexec(drainer->drain->leaf, place_name(drainer->places, &place, true), 0, NULL, 0) ==
                0)
            match = (struct cursor){start, rest.at};
    }
    if (!match.at)
        return;
    chain =
        is_reversed ? (struct cursor){chain.at, match.end} : (struct cursor){match.at, chain.end};
    SCOPED_TEXT kept = text_empty(drainer->context);
    text_append(&kept, match.at, cursor_left(&match));
    text_append(&kept, chain.at, cursor_left(&chain));
    key->length = ip_at;
    text_append(key, kept.bytes, kept.length);
}

static bool is_unresolved(const struct drainer *drainer, const struct raw_stack *stack,
                          const struct raw_facts *facts)
{
    return drainer->whole[stack->ip].kind == PLACE_ADDRESS ||
           (facts && drainer->drain->options->view == VIEW_BRANCHES &&
            drainer->whole[facts->side].kind == PLACE_ADDRESS);
}

// `facts` may be null.
static bool add_stack(struct drainer *drainer, struct raw_stack *stack,
                      const struct raw_facts *facts, struct text *key)
{
    struct profile *profile = drainer->drain->profile;
    const struct profile_options *options = drainer->drain->options;
    const struct named_frame *ip = &drainer->named[stack->ip];
    struct packed_chain leaf = stack->chain_has_ip ? ip->in_chain : (struct packed_chain){0};
    struct packed_chain tail = stack->chain_has_ip ? above(drainer, drainer->tails[stack->tail], ip)
                                                   : drainer->tails[stack->tail];
    struct packed_chain first = options->starts_with_callers ? tail : leaf;
    struct packed_chain second = options->starts_with_callers ? leaf : tail;
    stack->circumstances.parent = first.parent ? first.parent : second.parent;
    struct event_totals *totals = &profile->totals.items[stack->circumstances.event];
    if (options->hides_unresolved && is_unresolved(drainer, stack, facts)) {
        totals->all.period -= stack->sums.period;
        totals->all.count -= stack->sums.count;
        return true;
    }
    const struct named_frame *tested =
        facts && drain_tests_samples(drainer->drain) ? &drainer->named[facts->second] : ip;
    if (tested->is_hidden || (options->requires_parent && !stack->circumstances.parent))
        return true;

    u8 head[LARGEST_PACKED_CIRCUMSTANCES];
    key->length = 0;
    text_append(key, head, (size_t)(pack_circumstances(head, &stack->circumstances) - head));
    if (facts)
        append_facts(drainer, facts, key);
    size_t ip_at = key->length;
    append_packed(drainer, ip->in_chain.at + ip->in_chain.size, ip->ip_size, key);
    append_packed(drainer, first.at, first.size, key);
    append_packed(drainer, second.at, second.size, key);
    if (drainer->drain->leaf && !context_failed(drainer->context))
        ignore_callees(drainer, key, ip_at);
    u64 *values = context_failed(drainer->context)
                      ? NULL
                      : tally_values(profile->stacks, key->bytes, key->length);
    if (!values)
        return false;
    values[0] += stack->sums.period;
    values[1] += stack->sums.count;
    totals->shown.period += stack->sums.period;
    totals->shown.count += stack->sums.count;
    return tally_settle(profile->stacks);
}

bool raw_stacks_drain(struct raw_stacks *raw, const struct drain *drain)
{
    struct context *context = drain->profile->context;
    unsigned chain_details = drain->options->chain_details;
    unsigned details =
        drain->options->details | chain_details |
        (drain->options->facts & NAMED_FACTS || drain->options->hides_unresolved ? DETAIL_SYMBOL
                                                                                 : 0) |
        (drain->options->facts & FACT(SIDE_LINE) ? DETAIL_LINE : 0);
    bool shows_inlines = drain->naming->shows_inlines && chain_details & NAMED_DETAILS;
    struct drainer drainer = {
        .drain = drain,
        .context = context,
        .places = &drain->profile->places,
        .raw = raw,
        .needs_symbols = details & NAMED_DETAILS || drain->profile->filter.symbols.strings.count,
        .wanted =
            (details & SOURCE_DETAILS ? DEBUG_LINES : 0) | (shows_inlines ? DEBUG_INLINES : 0),
        .queries.kind = MEMORY_TABLES,
        .packed = text_empty(context),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .scratch = text_empty(context),
    };
    raw_stacks_free_indexes(context, raw);
    bool is_fine = name_frames(&drainer);
    vec_free(context, &drainer.queries);
    vec_free(context, &drainer.sources);
    if (!drainer.whole && !drain->options->history)
        vec_free(context, &raw->frames);
    is_fine = is_fine && pack_tails(&drainer);
    vec_free(context, &raw->frame_ids);
    vec_free(context, &raw->tails);
    for (size_t i = 0; is_fine && i < raw->stacks.count; i++)
        is_fine = add_stack(&drainer, &raw->stacks.items[i],
                            raw->facts.count ? &raw->facts.items[i] : NULL, &drainer.scratch);
    mem_free(context, drainer.whole);
    mem_free(context, drainer.tails);
    mem_free(context, drainer.named);
    text_free(&drainer.packed);
    text_free(&drainer.scratch);
    raw_stacks_free(context, raw);
    return is_fine;
}
