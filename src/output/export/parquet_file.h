// Writes one flat table as a Parquet file: plain values, in pages compressed with zstd. Pages and
// row groups have fixed bounds, so the bytes do not depend on the memory limit. Failures are left
// in the context.
#pragma once

#include "base/output.h"

enum parquet_type {
    PARQUET_BOOLEAN,
    PARQUET_INT32,
    PARQUET_INT64,
    PARQUET_TIMESTAMP, // microseconds since 1970, in UTC
    PARQUET_STRING,
};

struct parquet_column {
    const char *name;
    enum parquet_type type;
    bool is_optional;
};

struct parquet_value {
    bool is_null;
    s64 number;
    const char *bytes; // in UTF-8
    size_t size;
};

struct parquet_file;

// The columns must outlive the file. Null if the context failed.
struct parquet_file *parquet_file_create(struct output *output,
                                         const struct parquet_column *columns, size_t count);
// Accepts null.
void parquet_file_destroy(struct parquet_file *file);

// `row` has a value for each column.
void parquet_file_add(struct parquet_file *file, const struct parquet_value *row);

// Writes the rest, with one entry of metadata.
void parquet_file_finish(struct parquet_file *file, const char *key, const char *value);
