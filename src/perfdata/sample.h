// The fields of a SAMPLE record. Variable parts are cursors into the record.
#pragma once

#include "perfdata/record.h"

#define BRANCH_ENTRY_SIZE 24

enum register_abi {
    REGISTERS_NONE,
    REGISTERS_32_BIT,
    REGISTERS_64_BIT,
};

struct sample_registers {
    u64 abi;
    struct cursor values; // one u64 for each bit of the event's mask
};

// What most samples have.
struct sample {
    const struct event *event;
    struct stamp stamp;
    u16 misc;
    u64 ip, address, id, period;
    struct cursor counters;  // the READ field: see counter_reader
    struct cursor callchain; // u64 entries
    struct cursor rest;      // see sample_parse_extras()
};

// What only some views need.
struct sample_extras {
    struct cursor raw;
    struct cursor branches; // entries of BRANCH_ENTRY_SIZE bytes, newest first
    u64 branch_hw_index;
    struct sample_registers user_registers, interrupt_registers;
    struct cursor user_stack; // only the valid bytes
    u64 user_stack_capacity;
    u64 weight, data_source, transaction, physical_address, cgroup, data_page_size, code_page_size;
};

// The record must have an event. These return false if it is too short for what that samples.
MUST_CHECK bool sample_parse(const struct record *record, struct sample *sample);
MUST_CHECK bool sample_parse_extras(const struct sample *sample, struct sample_extras *extras);

static inline enum cpu_mode sample_mode(const struct sample *sample)
{
    return sample->misc & MISC_MODE_MASK;
}

// Whether the call chain's user part comes later, in a record with this cookie.
bool sample_is_deferred(const struct sample *sample, u64 *cookie);

// Walks the running totals in a sample's READ field.
struct counter_reader {
    struct cursor cursor;
    u64 format, default_id;
};

struct counter_reader sample_counters(const struct sample *sample);
bool counter_reader_next(struct counter_reader *reader, u64 *id, u64 *total);
