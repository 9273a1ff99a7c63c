#include "object/got.h"

#include "base/context.h"
#include "base/sort.h"
#include "base/window.h"
#include "object/elf_records.h"
#include "object/symbol_table.h"

DEFINE_SORT(sort_slots, struct got_slot,
            a->address != b->address ? a->address < b->address
            : a->symbol != b->symbol ? a->symbol < b->symbol
                                     : a->target < b->target)

static bool holds(const struct elf_section *section, u64 address)
{
    return section && address - section->address < section->size;
}

static void read_relocations(struct elf *elf, struct elf_section *section, got_slot_vec *slots)
{
    const struct elf_section *got = elf_section_named(elf, ".got");
    const struct elf_section *plt_got = elf_section_named(elf, ".got.plt");
    struct window records = window_over(elf_section_bytes(elf, section), 64 * KIB, elf->swap);
    for (u64 at = 0; at + sizeof(Elf64_Rela) <= records.region.size; at += sizeof(Elf64_Rela)) {
        struct cursor record = window_at(&records, at, sizeof(Elf64_Rela));
        struct got_slot slot = {.address = cursor_u64(&record)};
        u64 info = cursor_u64(&record), type = ELF64_R_TYPE(info);
        slot.symbol = ELF64_R_SYM(info);
        slot.target = cursor_u64(&record);
        bool is_address =
            type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT || type == R_X86_64_RELATIVE;
        if (is_address && (holds(got, slot.address) || holds(plt_got, slot.address)) &&
            !vec_push(elf->context, slots, slot))
            break;
    }
    window_release(&records);
}

bool got_read(struct elf *elf, got_slot_vec *slots)
{
    for (u32 i = 0; elf->machine == EM_X86_64 && elf->is_64_bit && i < elf->section_count; i++)
        if (elf->sections[i].type == SHT_RELA && elf->sections[i].flags & SHF_ALLOC)
            read_relocations(elf, &elf->sections[i], slots);
    sort_slots(slots->items, slots->count, NULL);
    return !context_failed(elf->context);
}

const struct got_slot *got_find(const got_slot_vec *slots, u64 address)
{
    for (size_t low = 0, high = slots->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (slots->items[middle].address == address)
            return &slots->items[middle];
        if (slots->items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void got_append_name(struct elf *elf, const struct got_slot *slot, struct text *text)
{
    struct elf_section *table = elf_section_of_type(elf, SHT_DYNSYM);
    u8 record[sizeof(Elf64_Sym)];
    if (!table || !region_read(elf_section_bytes(elf, table), record, sizeof record,
                               slot->symbol * sizeof record))
        return;
    struct window names =
        window_over(elf_section_bytes(elf, elf_section_at(elf, table->link)), 256, false);
    window_append_string(&names,
                         parse_symbol(cursor_over(record, sizeof record, elf->swap), true).name,
                         LONGEST_SYMBOL_NAME, text);
    window_release(&names);
}
