// Most functions are too light to appear in any graph, and a path is of no interest beyond the
// first of them. So a first pass weighs functions, in a table small enough that they share its
// counters: sharing only overestimates, which keeps a path longer than it need be and changes no
// result.
#include "analysis/paths.h"

#include "base/context.h"
#include "base/hash.h"

#include <inttypes.h>

#define ROW_NUMBER_SIZE sizeof(u32)
#define WEIGHT_COUNT (16 * KIB)

enum {
    WHOLE_PERIOD,
    WHOLE_COUNT,
    CUT_PERIOD,
    CUT_COUNT,
    PATH_VALUES,
};

// Where branches are counted, each place of a key has a byte before it, and the notes come last.
// So paths that differ only in their notes are neighbours.
enum {
    NOTES_FOLLOW,
    PLACE_FOLLOWS,
};

struct wanted_row {
    const u8 *key;
    size_t key_size;
    u64 last_stack;
};

struct paths {
    struct rows *rows;
    struct context *context;
    enum path_key key;
    VEC(struct wanted_row) wanted;
    struct id_table index;
    struct tally *tally; // keyed by the row's number, big-endian, and then the path
    struct text scratch;
    u64 least;
    u64 *weights; // null if nothing is too light

    bool has_pending;
    struct tally_entry pending; // read, but of a later row

    bool counts_branches;
    VEC(struct branch_counts) branches; // of the path in hand
    struct text last_places;            // as its key has them
};

static struct paths *create(struct context *context, struct rows *rows, enum path_key key)
{
    struct paths *paths = mem_alloc(context, sizeof *paths);
    if (!paths)
        return NULL;
    *paths = (struct paths){
        .rows = rows,
        .context = context,
        .key = key,
        .tally = tally_create(context, (struct tally_shape){PATH_VALUES, PATH_VALUES},
                              context_share(context, 15, SIZE_MAX)),
        .scratch = text_empty(context),
        .last_places = text_empty(context),
    };
    if (paths->tally)
        return paths;
    paths_destroy(paths);
    return NULL;
}

struct paths *paths_create(struct rows *rows, enum path_key key)
{
    return create(rows->profile->context, rows, key);
}

struct paths *paths_create_plain(struct context *context)
{
    return create(context, NULL, PATH_BY_FUNCTION);
}

void paths_destroy(struct paths *paths)
{
    if (!paths)
        return;
    vec_free(paths->context, &paths->wanted);
    id_table_free(paths->context, &paths->index);
    tally_destroy(paths->tally);
    text_free(&paths->scratch);
    text_free(&paths->last_places);
    vec_free(paths->context, &paths->branches);
    mem_free(paths->context, paths->weights);
    mem_free(paths->context, paths);
}

void paths_count_branches(struct paths *paths)
{
    paths->counts_branches = true;
}

bool paths_add_row(struct paths *paths, const struct row *row)
{
    return vec_push(paths->context, &paths->wanted, (struct wanted_row){row->key, row->key_size}) &&
           id_table_add(paths->context, &paths->index, (u32)hash_bytes(row->key, row->key_size, 0),
                        (u32)paths->wanted.count - 1);
}

static u32 find_row(const struct paths *paths, const u8 *key, size_t size)
{
    u32 hash = (u32)hash_bytes(key, size, 0);
    id_table_for_each_match (id, &paths->index, hash) {
        const struct wanted_row *row = &paths->wanted.items[id];
        if (row->key_size == size && memcmp(row->key, key, size) == 0)
            return id;
    }
    return NO_ID;
}

static u64 *weight_of(const struct paths *paths, const struct place *place)
{
    return &paths->weights[hash_pair(place->value, place->origin) % WEIGHT_COUNT];
}

static bool is_light(const struct paths *paths, const struct place *place)
{
    return paths->weights && *weight_of(paths, place) < paths->least;
}

static bool weigh_functions(struct paths *paths)
{
    struct profile *profile = paths->rows->profile;
    paths->weights = mem_alloc_array(paths->context, MEMORY_TABLES, WEIGHT_COUNT, sizeof(u64));
    if (!paths->weights || !profile_rewind(profile))
        return false;
    for (struct stack stack; profile_next(profile, &stack);) {
        for (struct place place = stack.ip;; place = unpack_place(&stack.chain)) {
            u64 *weight = weight_of(paths, &place);
            *weight = add_saturating(*weight, stack.period);
            if (!cursor_left(&stack.chain))
                break;
        }
    }
    return true;
}

// Ends the chain before its first light frame. Returns whether there was one.
static bool cut_chain(const struct paths *paths, struct cursor *chain)
{
    for (struct cursor rest = *chain; paths->weights && cursor_left(&rest);) {
        const u8 *start = rest.at;
        struct place place = unpack_place(&rest);
        if (is_light(paths, &place)) {
            chain->end = start;
            return true;
        }
    }
    return false;
}

// Stacks may hold details that only the rows tell apart.
static void append_places(struct paths *paths, struct cursor chain)
{
    if (!paths->rows ||
        (paths->key == PATH_BY_FUNCTION && !paths->rows->profile->has_branch_notes &&
         !(paths->rows->layout->details &
           (DETAIL_OFFSET | DETAIL_LINE | DETAIL_FILE | DETAIL_START)))) {
        text_append(&paths->scratch, chain.at, cursor_left(&chain));
        return;
    }
    for (char *room;
         cursor_left(&chain) && (room = text_reserve(&paths->scratch, 1 + LARGEST_PACKED_PLACE));) {
        struct place place = unpack_place(&chain);
        if (paths->counts_branches)
            *room++ = PLACE_FOLLOWS;
        place.start = place.branch_note = 0;
        place.line = paths->key == PATH_BY_FUNCTION ? 0 : place.line;
        place.offset = paths->key == PATH_BY_ADDRESS ? place.offset : 0;
        text_commit(&paths->scratch, (char *)pack_place((u8 *)room, &place));
    }
}

static void append_notes(struct paths *paths, struct cursor chain)
{
    text_add_char(&paths->scratch, NOTES_FOLLOW);
    for (char *room;
         cursor_left(&chain) && (room = text_reserve(&paths->scratch, LARGEST_PACKED_NUMBER));)
        text_commit(&paths->scratch,
                    (char *)pack_number((u8 *)room, unpack_place(&chain).branch_note));
}

static bool add_path(struct paths *paths, u32 row, struct cursor chain, const struct stack *stack)
{
    u32 number = HOST_IS_BIG_ENDIAN ? row : __builtin_bswap32(row);
    paths->scratch.length = 0;
    text_append(&paths->scratch, &number, ROW_NUMBER_SIZE);
    bool is_cut = cut_chain(paths, &chain);
    append_places(paths, chain);
    if (paths->counts_branches)
        append_notes(paths, chain);
    u64 *values = context_failed(paths->context)
                      ? NULL
                      : tally_values(paths->tally, paths->scratch.bytes, paths->scratch.length);
    if (!values)
        return false;
    values[is_cut ? CUT_PERIOD : WHOLE_PERIOD] += stack->period;
    values[is_cut ? CUT_COUNT : WHOLE_COUNT] += stack->count;
    return tally_settle(paths->tally);
}

static bool gather_stack(struct paths *paths, const struct stack *stack, u64 number)
{
    const struct rows *rows = paths->rows;
    u8 key[LARGEST_ROW_KEY], *place_at = row_key_pack_start(rows, stack, key);
    struct cursor path = stack->chain, rest = stack->chain;
    for (struct place place = stack->ip;; path = rest, place = unpack_place(&rest)) {
        u32 row =
            (rows->layout->details & DETAIL_SYMBOL && is_light(paths, &place)) ||
                    !rows_accept_place(rows, &place)
                ? NO_ID
                : find_row(paths, key, (size_t)(row_key_pack_place(rows, place, place_at) - key));
        if (row != NO_ID && paths->wanted.items[row].last_stack != number) {
            paths->wanted.items[row].last_stack = number;
            if (!add_path(paths, row, path, stack))
                return false;
        }
        if (!rows->layout->sums_children || !cursor_left(&rest))
            return true;
    }
}

bool paths_gather(struct paths *paths, u64 least)
{
    struct profile *profile = paths->rows->profile;
    paths->least = least;
    if ((least && !weigh_functions(paths)) || !profile_rewind(profile))
        return false;
    struct stack stack;
    for (u64 number = 1; profile_next(profile, &stack); number++) {
        bool leads_table = paths->rows->seats[stack.circumstances.event].column == 0;
        if (leads_table && cursor_left(&stack.chain) && !gather_stack(paths, &stack, number))
            return false;
    }
    return tally_rewind(paths->tally);
}

bool paths_add_plain(struct paths *paths, struct cursor places, u64 period)
{
    return add_path(paths, 0, places, &(struct stack){.period = period, .count = 1});
}

bool paths_rewind(struct paths *paths)
{
    return tally_rewind(paths->tally);
}

static bool has_pending(struct paths *paths)
{
    return paths->has_pending || (paths->has_pending = tally_next(paths->tally, &paths->pending));
}

static void take_pending(struct paths *paths, struct path *path)
{
    const u64 *values = paths->pending.values;
    paths->has_pending = false;
    path->sums.period += values[WHOLE_PERIOD];
    path->sums.count += values[WHOLE_COUNT];
    path->cut.period += values[CUT_PERIOD];
    path->cut.count += values[CUT_COUNT];
}

// Sums the pending entry, whose places `key` starts at, with those that differ only in their notes.
static bool take_alike(struct paths *paths, struct cursor key, struct path *path)
{
    struct text *start = &paths->last_places;
    paths->scratch.length = start->length = paths->branches.count = 0;
    while (cursor_u8(&key) == PLACE_FOLLOWS) {
        const u8 *place = key.at;
        unpack_place(&key);
        text_append(&paths->scratch, place, (size_t)(key.at - place));
        if (!vec_push(paths->context, &paths->branches, (struct branch_counts){0}))
            return false;
    }
    text_append(start, paths->pending.key, (size_t)(key.at - paths->pending.key));
    if (context_failed(paths->context))
        return false;
    do {
        const struct tally_entry *entry = &paths->pending;
        struct cursor notes =
            cursor_over(entry->key + start->length, entry->size - start->length, false);
        vec_for_each (counts, &paths->branches)
            branch_counts_add_note(counts, cursor_uleb(&notes),
                                   entry->values[WHOLE_COUNT] + entry->values[CUT_COUNT]);
        take_pending(paths, path);
    } while (has_pending(paths) && paths->pending.size >= start->length &&
             memcmp(paths->pending.key, start->bytes, start->length) == 0);
    path->places = cursor_over(paths->scratch.bytes, paths->scratch.length, false);
    path->branches = paths->branches.items;
    return true;
}

bool paths_next(struct paths *paths, u32 row, struct path *path)
{
    if (!has_pending(paths))
        return false;
    struct cursor key = cursor_over(paths->pending.key, paths->pending.size, !HOST_IS_BIG_ENDIAN);
    if (cursor_u32(&key) != row)
        return false;
    *path = (struct path){key};
    if (paths->counts_branches)
        return take_alike(paths, key, path);
    take_pending(paths, path);
    return true;
}

void path_append_label(struct places *places, const struct place *place, enum path_key key,
                       struct text *text)
{
    if (place->kind == PLACE_ADDRESS) {
        text_format(text, "%#" PRIx64, place->value);
        return;
    }
    text_add(text, place_name(places, place, true));
    if (place->line)
        text_format(text, " %s", places_string(places, place->line - 1));
    else if (key == PATH_BY_ADDRESS)
        text_format(text, " +%" PRIu64, place->offset);
    if (place->kind == PLACE_INLINED)
        text_add(text, " (inlined)");
}
