#include "object/code_modes.h"

#include "base/context.h"
#include "base/sort.h"
#include "base/window.h"
#include "object/elf_records.h"

DEFINE_SORT(sort_changes, struct mode_change,
            a->address != b->address     ? a->address < b->address
            : a->is_exact != b->is_exact ? b->is_exact
                                         : a->mode > b->mode)

// The letter of "$t" or "$t.1"; else 0.
static char mapping_letter(struct window *names, u32 name)
{
    struct cursor text = window_at(names, name, 3);
    u8 first = cursor_u8(&text), letter = cursor_u8(&text), next = cursor_u8(&text);
    return (char)(first == '$' && (!next || next == '.') ? letter : 0);
}

static bool find_change(const struct elf *elf, struct elf_symbol symbol, struct window *names,
                        struct mode_change *change)
{
    const struct elf_section *section = elf_section_at(elf, symbol.section);
    unsigned type = ELF64_ST_TYPE(symbol.info);
    if (!section || !(section->flags & SHF_EXECINSTR) ||
        (elf->type == ET_REL && !same_text(section->name, ".text")))
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC) {
        bool is_thumb = symbol.value & 1;
        *change = (struct mode_change){symbol.value - is_thumb, is_thumb ? CODE_THUMB : CODE_USUAL};
        return elf->machine == EM_ARM;
    }
    char letter = (char)(type == STT_NOTYPE ? mapping_letter(names, symbol.name) : 0);
    enum code_mode mode = letter == 't' ? CODE_THUMB : letter == 'd' ? CODE_DATA : CODE_USUAL;
    *change = (struct mode_change){symbol.value, mode, true};
    return letter && strchr("atdx", letter);
}

bool code_modes_read(struct elf *elf, mode_change_vec *changes)
{
    struct elf_section *table = elf_section_of_type(elf, SHT_SYMTAB);
    table = table ? table : elf_section_of_type(elf, SHT_DYNSYM);
    if (!table)
        return true;
    struct window records = window_over(elf_section_bytes(elf, table), 32 * KIB, elf->swap);
    struct window names =
        window_over(elf_section_bytes(elf, elf_section_at(elf, table->link)), 4 * KIB, false);
    size_t size = elf_symbol_size(elf);
    for (u64 at = 0; at + size <= records.region.size; at += size) {
        struct elf_symbol symbol = parse_symbol(window_at(&records, at, size), elf->is_64_bit);
        struct mode_change change;
        if (find_change(elf, symbol, &names, &change) && !vec_push(elf->context, changes, change))
            break;
    }
    window_release(&records);
    window_release(&names);
    sort_changes(changes->items, changes->count, NULL);
    return !context_failed(elf->context);
}

bool code_modes_within(struct context *context, const mode_change_vec *changes, u64 address,
                       u32 size, code_stretch_vec *stretches)
{
    size_t low = 0;
    for (size_t high = changes->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (changes->items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    // A function starts with code, whatever was last said before it.
    bool is_thumb = low && changes->items[low - 1].mode == CODE_THUMB;
    if (!vec_push(context, stretches, (struct code_stretch){0, is_thumb ? CODE_THUMB : CODE_USUAL}))
        return false;
    for (size_t i = low; i < changes->count && changes->items[i].address - address < size; i++) {
        struct code_stretch next = {(u32)(changes->items[i].address - address),
                                    changes->items[i].mode};
        stretches->count -= vec_last(stretches)->offset == next.offset;
        if (!vec_push(context, stretches, next))
            return false;
    }
    return true;
}
