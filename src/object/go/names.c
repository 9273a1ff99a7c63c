#include "object/go/table.h"
#include "object/symbol_table.h"

static u64 start_of(const struct go_table *table, u32 function)
{
    u8 bytes[sizeof(u64)];
    if (!region_read(table->index, bytes, table->field_size,
                     (u64)function * go_index_entry_size(table)))
        return 0;
    struct cursor field = cursor_over(bytes, table->field_size, table->elf->swap);
    return go_parse_index_entry(table, &field).start;
}

// A function ends where the next one starts.
static size_t decode(const struct symbol_part *part, struct cursor records, u32 number,
                     struct symbol_entry *entries)
{
    const struct go_table *table = part->argument;
    size_t count = 0;
    u64 start = go_parse_index_entry(table, &records).start;
    for (bool is_last = false; !is_last; number++) {
        is_last = !cursor_left(&records);
        u64 end = is_last ? start_of(table, number - part->first + 1)
                          : go_parse_index_entry(table, &records).start;
        if (start < end)
            entries[count++] =
                (struct symbol_entry){start + table->displacement, symbol_size(end - start),
                                      tag_of(number, RANK_TYPED + RANK_GLOBAL, false)};
        start = end;
    }
    return count;
}

static struct symbol_record describe(const struct symbol_part *part, struct cursor record)
{
    const struct go_table *table = part->argument;
    struct go_index_entry entry = go_parse_index_entry(table, &record);
    u8 bytes[sizeof(u32)];
    if (!region_read(table->functions, bytes, sizeof bytes, entry.record + table->field_size))
        return (struct symbol_record){.name = UINT32_MAX};
    struct cursor name = cursor_over(bytes, sizeof bytes, table->elf->swap);
    return (struct symbol_record){entry.start + table->displacement, cursor_u32(&name), true};
}

static const struct symbol_format go_format = {.decode = decode, .describe = describe};

void go_table_add_part(const struct go_table *table, struct symbols *symbols)
{
    symbols_add_part(symbols, (struct symbol_part){
                                  .format = &go_format,
                                  .argument = table,
                                  .records = table->index,
                                  .names = table->names,
                                  .record_size = go_index_entry_size(table),
                                  .swap = table->elf->swap,
                              });
}
