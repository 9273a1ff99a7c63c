// A line table is a list of entries, each of which holds until the next one's address.
#include "base/context.h"
#include "base/hash.h"
#include "base/window.h"
#include "object/jitdump/dump.h"

#define ENTRY_SIZE 16 // up to the file name
#define LONGEST_PATH (4 * KIB)
#define SAME_FILE "\xff"
#define MOST_PADDING 7

struct line_entry {
    u64 offset;
    u32 line;
    u64 path_at; // in the record
};

struct line_table {
    struct window window;
    u64 bias; // added to an entry's address, it gives the offset
    u64 at, left;
    u64 path_size; // with its NUL, if the paths are stray memory; else 0
    u64 stray_hash;
    struct line_entry entry; // the last one read
};

static void rewind_table(struct line_table *table, const struct jitdump *dump,
                         const struct jit_function *function)
{
    struct cursor head = window_at(&table->window, JIT_RECORD_HEADER_SIZE, 2 * sizeof(u64));
    table->bias = function->offset - cursor_u64(&head) - dump->line_bias;
    table->left = cursor_u64(&head);
    table->at = JIT_LINES_SIZE;
    table->entry = (struct line_entry){0};
}

// The same memory stands for the same file, so a difference means code inlined from another.
// Node 18 writes it once, and then the mark for the same file.
static bool take_stray_entry(struct line_table *table, struct line_entry entry, struct cursor bytes)
{
    bool has_mark = cursor_left(&bytes) >= sizeof SAME_FILE &&
                    memcmp(bytes.at, SAME_FILE, sizeof SAME_FILE) == 0;
    const void *stray = cursor_bytes(&bytes, table->path_size);
    u64 hash = stray ? hash_bytes(stray, table->path_size, 0) : 0;
    bool is_first = table->at == JIT_LINES_SIZE;
    bool is_written = stray && (is_first || hash == table->stray_hash);
    if (!table->left || !(is_written || (has_mark && !is_first)))
        return false;
    table->stray_hash = is_first ? hash : table->stray_hash;
    table->entry = entry;
    table->at += ENTRY_SIZE + (is_written ? table->path_size : sizeof SAME_FILE);
    table->left--;
    return true;
}

static bool next_entry(struct line_table *table)
{
    struct cursor bytes = window_at(&table->window, table->at, ENTRY_SIZE + LONGEST_PATH);
    bytes = cursor_take(&bytes, MIN(cursor_left(&bytes), ENTRY_SIZE + LONGEST_PATH));
    struct line_entry entry = {.offset = cursor_u64(&bytes) + table->bias};
    entry.line = cursor_u32(&bytes);
    cursor_skip(&bytes, sizeof(u32)); // a discriminator, or in some runtimes a column
    if (table->path_size)
        return take_stray_entry(table, entry, bytes);
    const char *path = cursor_string(&bytes);
    if (!table->left || bytes.overrun)
        return false;
    entry.path_at = same_text(path, SAME_FILE) ? table->entry.path_at : table->at + ENTRY_SIZE;
    table->entry = entry;
    table->at += ENTRY_SIZE + strlen(path) + 1;
    table->left--;
    return true;
}

static bool is_sound(struct line_table *table, const struct jit_function *function)
{
    for (u64 last = function->offset; next_entry(table); last = table->entry.offset)
        if (table->entry.offset < last || table->entry.offset - function->offset > function->size)
            return false;
    return !table->left && table->window.region.size - table->at <= MOST_PADDING;
}

struct line_search {
    const struct jitdump *dump;
    const u64 *offsets;
    debug_info_visitor *visit;
    void *argument;
    struct text path;
};

// Node 18 and 20 write stray memory, of the right length, in place of a script's path. The path
// is also in the function's name, as "NAME PATH:LINE" or "NAME PATH:LINE:COLUMN". Leaves it in
// `search->path`.
static bool recover_path(struct line_search *search, const struct jit_function *function)
{
    struct text *path = &search->path;
    struct window name =
        window_over(jitdump_record_at(search->dump, function->load_at), KIB, false);
    path->length = 0;
    window_append_string(&name, JIT_LOAD_SIZE, LONGEST_PATH, path);
    window_release(&name);
    const char *start = text_string(path), *end = start + path->length;
    for (int numbers = 0; numbers < 2; numbers++) {
        const char *colon = memrchr(start, ':', (size_t)(end - start));
        if (colon && colon + 1 + strspn(colon + 1, "0123456789") == end)
            end = colon;
        else if (!numbers)
            return false;
    }
    const char *space = memrchr(start, ' ', (size_t)(end - start));
    if (!space)
        return false;
    path->length = (size_t)(end - space - 1);
    memmove(path->bytes, space + 1, path->length);
    return true;
}

// Works out how the entries are laid out, and rewinds. False if they make no sense.
static bool prepare_table(struct line_search *search, struct line_table *table,
                          const struct jit_function *function)
{
    rewind_table(table, search->dump, function);
    if (!is_sound(table, function)) {
        if (!recover_path(search, function))
            return false;
        table->path_size = search->path.length + 1;
        rewind_table(table, search->dump, function);
        if (!is_sound(table, function))
            return false;
    }
    rewind_table(table, search->dump, function);
    return true;
}

static void visit_line(struct line_search *search, struct line_table *table,
                       const struct line_entry *entry, size_t index)
{
    if (!table->path_size)
        search->path.length = 0;
    if (entry->path_at)
        window_append_string(&table->window, entry->path_at, LONGEST_PATH, &search->path);
    if (entry->line && search->path.length)
        search->visit(search->argument, index,
                      &(struct source_frame){NULL, text_string(&search->path), entry->line}, 1);
}

static void visit_function(struct line_search *search, const struct jit_function *function,
                           size_t first, size_t end)
{
    const struct jitdump *dump = search->dump;
    struct line_table table = {
        window_over(jitdump_record_at(dump, function->lines_at), 32 * KIB, dump->swap)};
    if (prepare_table(search, &table, function)) {
        struct line_entry current = {0};
        bool has_next = next_entry(&table);
        for (size_t i = first; i < end; i++) {
            for (; has_next && table.entry.offset <= search->offsets[i];
                 has_next = next_entry(&table))
                current = table.entry;
            visit_line(search, &table, &current, i);
        }
    }
    window_release(&table.window);
}

bool jitdump_lines(const struct jitdump *dump, const u64 *offsets, size_t count,
                   debug_info_visitor *visit, void *argument)
{
    struct line_search search = {dump, offsets, visit, argument, text_empty(dump->context)};
    for (size_t first = 0, end; first < count; first = end) {
        struct jit_function function;
        end = first + 1;
        if (!jitdump_function_at(dump, offsets[first], &function))
            continue;
        while (end < count && offsets[end] - function.offset < function.size)
            end++;
        if (function.lines_at)
            visit_function(&search, &function, first, end);
    }
    text_free(&search.path);
    return !context_failed(dump->context);
}
