// Where Arm code changes between its instruction sets and data, according to the symbols.
#pragma once

#include "base/vec.h"
#include "object/disassembly.h"

struct elf;

struct mode_change {
    u64 address;
    u8 mode;       // an enum code_mode
    bool is_exact; // it is a mapping symbol, not a function's lowest bit
};

typedef VEC(struct mode_change) mode_change_vec;
typedef VEC(struct code_stretch) code_stretch_vec;

// Adds those of the file's symbol table, or else of its dynamic one, and sorts them.
MUST_CHECK bool code_modes_read(struct elf *elf, mode_change_vec *changes);

// Appends the stretches of a function.
MUST_CHECK bool code_modes_within(struct context *context, const mode_change_vec *changes,
                                  u64 address, u32 size, code_stretch_vec *stretches);
