// What the parts of an SQL export share: adding rows, and remembering their ids.
#pragma once

#include "base/disk_map.h"
#include "output/export/sql/database.h"

#define HOST_MACHINE 1
#define ROOT_PATH 1

struct sql_rows {
    struct context *context;
    struct database *database;
    struct disk_map *ids;
    u64 last_ids[SQL_TABLES];
    bool exists[SQL_TABLES];
    struct text scratch;
};

// A table is created at its first row, unless this has done it.
void sql_create_table(struct sql_rows *rows, enum sql_table table);

// Texts may hold any bytes.
void sql_insert(struct sql_rows *rows, enum sql_table table, const union sql_value *row);

// Takes the values in the order of the columns. Those left out at the end are 0.
#define SQL_INSERT(rows, table, ...)                                                               \
    sql_insert(rows, table, (const union sql_value[SQL_MOST_COLUMNS]){__VA_ARGS__})

static inline u64 sql_new_id(struct sql_rows *rows, enum sql_table table)
{
    return ++rows->last_ids[table];
}

// A key in `ids` for a row that two numbers identify. The first is below 2^56.
static inline struct fingerprint sql_key(enum sql_table table, u64 first, u64 second)
{
    return (struct fingerprint){(u64)table << 56 | first, second};
}

// The key's id. If it has none it gets the table's next one, and the caller adds the row.
static inline u64 sql_find_id(struct sql_rows *rows, enum sql_table table, struct fingerprint key,
                              bool *is_new)
{
    u64 id = disk_map_get(rows->ids, key);
    if ((*is_new = !id))
        disk_map_put(rows->ids, key, id = sql_new_id(rows, table));
    return id;
}
