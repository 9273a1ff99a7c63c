// Writes Thrift's compact protocol, in which Parquet describes its files. A struct's fields must
// come in order, at most 15 numbers apart.
#pragma once

#include "output/export/varint.h"

enum thrift_type {
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BYTES = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

// A struct that is being written.
struct thrift {
    struct text *text;
    unsigned last_field;
};

static inline void thrift_field(struct thrift *thrift, unsigned field, enum thrift_type type)
{
    text_add_char(thrift->text, (char)((field - thrift->last_field) << 4 | type));
    thrift->last_field = field;
}

// These two are for the items of lists. Parquet needs no negative numbers.
static inline void thrift_number_item(struct text *text, u64 number)
{
    text_add_varint(text, number << 1);
}

static inline void thrift_bytes_item(struct text *text, const void *bytes, size_t size)
{
    text_add_varint(text, size);
    text_append(text, bytes, size);
}

static inline void thrift_i32(struct thrift *thrift, unsigned field, u64 number)
{
    thrift_field(thrift, field, THRIFT_I32);
    thrift_number_item(thrift->text, number);
}

static inline void thrift_i64(struct thrift *thrift, unsigned field, u64 number)
{
    thrift_field(thrift, field, THRIFT_I64);
    thrift_number_item(thrift->text, number);
}

static inline void thrift_string(struct thrift *thrift, unsigned field, const char *string)
{
    thrift_field(thrift, field, THRIFT_BYTES);
    thrift_bytes_item(thrift->text, string, strlen(string));
}

// The items must follow.
static inline void thrift_list(struct thrift *thrift, unsigned field, enum thrift_type type,
                               u64 count)
{
    thrift_field(thrift, field, THRIFT_LIST);
    text_add_char(thrift->text, (char)(MIN(count, 15U) << 4 | type));
    if (count >= 15)
        text_add_varint(thrift->text, count);
}

static inline struct thrift thrift_struct(struct thrift *thrift, unsigned field)
{
    thrift_field(thrift, field, THRIFT_STRUCT);
    return (struct thrift){thrift->text};
}

static inline void thrift_end(struct thrift *thrift)
{
    text_add_char(thrift->text, 0);
}
