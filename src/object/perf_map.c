#include "object/perf_map.h"

#include "base/context.h"
#include "object/plain_record.h"
#include "object/symbol_list.h"

#include <errno.h>

struct perf_map {
    struct symbols symbols;
    struct symbol_list list;
};

// START SIZE NAME, where the name is the rest of the line.
static bool parse_line(void *argument, struct cursor line)
{
    struct symbol_list *list = argument;
    u64 start, size;
    if (!parse_hex_field(&line, &start) || !parse_hex_field(&line, &size) ||
        memchr(line.at, '\0', cursor_left(&line)))
        return false;
    // As in perf, an empty symbol still names its own address.
    struct plain_record record = {start, symbol_size(MAX(size, 1U)),
                                  symbol_list_add_name(list, line)};
    symbol_list_add_record(list, &record, sizeof record);
    return true;
}

static size_t decode(const struct symbol_part *part, struct cursor records, u32 number,
                     struct symbol_entry *entries)
{
    (void)part;
    return plain_records_decode(records, number, RANK_GLOBAL, entries);
}

static struct symbol_record describe(const struct symbol_part *part, struct cursor bytes)
{
    (void)part;
    struct plain_record record = plain_record_parse(&bytes);
    return (struct symbol_record){record.start, record.name, true};
}

static const struct symbol_format map_format = {.decode = decode, .describe = describe};

static void destroy(struct symbols *symbols)
{
    struct perf_map *map = CONTAINER_OF(symbols, struct perf_map, symbols);
    symbol_list_free(&map->list);
    mem_free(symbols->context, map);
}

struct symbols *perf_map_load(struct context *context, const char *path, int *error)
{
    struct perf_map *map = mem_alloc_as(context, MEMORY_SYMBOLS, sizeof *map);
    if (!map) {
        *error = ENOMEM;
        return NULL;
    }
    symbols_init(&map->symbols, context);
    map->symbols.destroy = destroy;
    map->symbols.later_wins = true;
    *error = symbol_list_read(&map->list, context, path, parse_line, &map->list);
    if (*error) {
        symbols_destroy(&map->symbols);
        return NULL;
    }
    if (!map->list.count)
        context_warn(context, "%s lists no code, so generated code is shown by address", path);
    symbols_add_part(&map->symbols, (struct symbol_part){
                                        .format = &map_format,
                                        .records = spool_region(map->list.records),
                                        .names = spool_region(map->list.names),
                                        .record_size = sizeof(struct plain_record),
                                        .has_java_names = true,
                                    });
    return &map->symbols;
}
