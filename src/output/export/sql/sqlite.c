// An SQLite database, written through libsqlite3, which is loaded on demand.
#include "base/context.h"
#include "output/export/sql/database.h"
#include "output/export/sql/sqlite_files.h"

// What the library holds outside the budget: its code, the page cache and the statements, and
// while it builds an index, its sorter.
#define FOOTPRINT (2304 * KIB)
#define SORTER_FOOTPRINT (2 * MIB)
#define APPLICATION_ID 0x70667465 // "pfte"

#define FUNCTIONS(X)                                                                               \
    X(bind_int64)                                                                                  \
    X(bind_text)                                                                                   \
    X(close)                                                                                       \
    X(errmsg)                                                                                      \
    X(exec)                                                                                        \
    X(finalize)                                                                                    \
    X(open_v2)                                                                                     \
    X(prepare_v2)                                                                                  \
    X(reset)                                                                                       \
    X(step)                                                                                        \
    X(vfs_find)                                                                                    \
    X(vfs_register)                                                                                \
    X(vfs_unregister)
#define DECLARE(name) __typeof__(sqlite3_##name) *name;
#define LOCATE(name) {"sqlite3_" #name, &library->name},

struct library {
    FUNCTIONS(DECLARE)
};

struct inserter {
    sqlite3_stmt *statement;
    u64 bound[SQL_MOST_COLUMNS]; // a value stays bound, and many repeat
};

struct sqlite {
    struct database database;
    struct library library;
    struct sqlite_files files;
    sqlite3 *connection;
    struct inserter inserters[SQL_TABLES];
};

static bool load(struct context *context, struct library *library)
{
    const struct library_function functions[] = {FUNCTIONS(LOCATE){0}};
    return sql_load_library(context, "libsqlite3.so.0", "libsqlite3-0", functions);
}

static bool check(const struct sqlite *sqlite, int result)
{
    return result == SQLITE_OK || result == SQLITE_DONE ||
           context_fail(sqlite->database.context,
                        result == SQLITE_NOMEM ? FAILURE_MEMORY : FAILURE_OUTPUT,
                        "cannot write to %s: %s", sqlite->files.output->name,
                        sqlite->library.errmsg(sqlite->connection));
}

static void execute(struct database *database, const char *statements)
{
    struct sqlite *sqlite = CONTAINER_OF(database, struct sqlite, database);
    if (!context_failed(database->context))
        check(sqlite, sqlite->library.exec(sqlite->connection, statements, NULL, NULL, NULL));
}

static bool prepare(struct sqlite *sqlite, enum sql_table table)
{
    sqlite3_stmt **statement = &sqlite->inserters[table].statement;
    size_t count = sql_column_count(table);
    SCOPED_TEXT text = text_empty(sqlite->database.context);
    text_format(&text, "INSERT INTO %s VALUES (?", sql_tables[table].name);
    for (size_t i = 1; i < count; i++)
        text_add(&text, ", ?");
    text_add_char(&text, ')');
    const char *query = text_string(&text);
    if (context_failed(text.context) ||
        !check(sqlite, sqlite->library.prepare_v2(sqlite->connection, query, -1, statement, NULL)))
        return false;
    for (size_t i = 0; i < count; i++)
        sqlite->library.bind_int64(*statement, (int)i + 1, 0);
    return true;
}

static void insert(struct database *database, enum sql_table table, const union sql_value *row)
{
    struct sqlite *sqlite = CONTAINER_OF(database, struct sqlite, database);
    const struct library *library = &sqlite->library;
    const struct sql_column *columns = sql_tables[table].columns;
    struct inserter *inserter = &sqlite->inserters[table];
    if (context_failed(database->context) || (!inserter->statement && !prepare(sqlite, table)))
        return;
    int result = SQLITE_OK;
    for (int i = 0; columns[i].name && result == SQLITE_OK; i++) {
        if (columns[i].type == SQL_TEXT)
            result = library->bind_text(inserter->statement, i + 1, row[i].text, -1, SQLITE_STATIC);
        else if (inserter->bound[i] != row[i].number)
            result = library->bind_int64(inserter->statement, i + 1,
                                         (s64)(inserter->bound[i] = row[i].number));
    }
    check(sqlite, result == SQLITE_OK ? library->step(inserter->statement) : result);
    library->reset(inserter->statement);
}

// A failure discards the whole file, so there is no need for a journal.
static void fill(struct sqlite *sqlite, struct export_job *job)
{
    SCOPED_TEXT opening = text_empty(job->context);
    text_format(&opening,
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -256;"
                "PRAGMA temp_store = FILE; PRAGMA temp.cache_size = -256; BEGIN;"
                "PRAGMA application_id = %d; PRAGMA user_version = %d",
                APPLICATION_ID, SQL_SCHEMA_VERSION);
    execute(&sqlite->database, text_string(&opening));
    sql_export(job, &sqlite->database);
    execute(&sqlite->database, "COMMIT");
}

static void open_and_fill(struct sqlite *sqlite, struct export_job *job)
{
    const struct library *library = &sqlite->library;
    const sqlite3_vfs *usual = library->vfs_find(NULL);
    if (!usual) {
        context_fail(job->context, FAILURE_OUTPUT, "libsqlite3 could not start");
        return;
    }
    sqlite_files_init(&sqlite->files, job->output, usual);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (check(sqlite, library->vfs_register(&sqlite->files.vfs, false)) &&
        check(sqlite, library->open_v2("export", &sqlite->connection, flags, sqlite->files.name)))
        fill(sqlite, job);
    for (size_t i = 0; i < SQL_TABLES; i++)
        library->finalize(sqlite->inserters[i].statement);
    check(sqlite, library->close(sqlite->connection));
    library->vfs_unregister(&sqlite->files.vfs);
}

static void write_sqlite(struct export_job *job)
{
    struct context *context = job->context;
    struct sqlite sqlite = {
        .database = {context, DIALECT_SQLITE, execute, insert, SORTER_FOOTPRINT}};
    if (budget_set_aside(context, FOOTPRINT) && load(context, &sqlite.library))
        open_and_fill(&sqlite, job);
}

const struct export_format sqlite_format = {
    .name = "sqlite",
    .marks = {".db", ".sqlite", ".sqlite3"},
    .target = EXPORT_TO_DATABASE,
    .extras = EXPORT_CALLS,
    .write = write_sqlite,
};
