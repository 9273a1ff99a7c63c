// The records of an ELF symbol table, in either class.
#pragma once

#include "base/cursor.h"
#include "object/elf.h"

struct elf_symbol {
    u64 value, size;
    u32 name, section;
    u8 info, other;
};

static inline size_t elf_symbol_size(const struct elf *elf)
{
    return elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static ALWAYS_INLINE struct elf_symbol parse_symbol(struct cursor record, bool is_64_bit)
{
    struct elf_symbol symbol = {.name = cursor_u32(&record)};
    if (!is_64_bit) {
        symbol.value = cursor_u32(&record);
        symbol.size = cursor_u32(&record);
    }
    symbol.info = cursor_u8(&record);
    symbol.other = cursor_u8(&record);
    symbol.section = cursor_u16(&record);
    if (is_64_bit) {
        symbol.value = cursor_u64(&record);
        symbol.size = cursor_u64(&record);
    }
    return symbol;
}
