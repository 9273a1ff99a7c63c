// What the dynamic linker puts in the slots of a file's global offset table. Code that is built
// without a PLT, as Rust's is, makes its calls through them.
#pragma once

#include "base/text.h"
#include "base/vec.h"

struct elf;

struct got_slot {
    u64 address;
    u64 target; // a link-time address, if there is no symbol
    u32 symbol; // in .dynsym; else 0
};

typedef VEC(struct got_slot) got_slot_vec;

// For x86-64, the only code whose references to slots are known. The slots come sorted.
MUST_CHECK bool got_read(struct elf *elf, got_slot_vec *slots);
// Null if there is no such slot.
const struct got_slot *got_find(const got_slot_vec *slots, u64 address);
// Appends the raw name of the slot's symbol.
void got_append_name(struct elf *elf, const struct got_slot *slot, struct text *text);
