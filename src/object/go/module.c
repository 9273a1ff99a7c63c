// Since Go 1.18 the table refers to code and data by offsets, and only the runtime's "moduledata"
// says from where. No symbol leads to it, but it starts with the addresses of the table and of the
// table's names.
#include "object/go/table.h"

#define READ_AHEAD (16 * KIB)
#define WITNESS_COUNT 16

// Positions in the description, in words. Releases keep adding fields before the data's base
// without marking the table, so each word from the earliest known place on is tried.
enum {
    WORD_NAMES = 1,
    WORD_CODE_START = 20,
    WORD_CODE_END = 21,
    WORD_CODE_BASE = 22,
    WORD_FIRST_DATA_BASE = 38,
    WORD_COUNT = 48,
};

static ALWAYS_INLINE bool is_module(const struct go_table *table, struct cursor bytes)
{
    return cursor_word(&bytes, table->elf->is_64_bit) == table->address &&
           cursor_word(&bytes, table->elf->is_64_bit) == table->names_address;
}

static bool read_words(const struct elf *elf, u64 address, u64 *words)
{
    u8 buffer[WORD_COUNT * sizeof(u64)];
    size_t size = elf->is_64_bit ? sizeof buffer : sizeof buffer / 2;
    u64 offset;
    if (!elf_address_to_offset(elf, address, &offset) ||
        !region_read(elf->bytes, buffer, size, offset))
        return false;
    struct cursor bytes = cursor_over(buffer, size, elf->swap);
    for (size_t i = 0; i < WORD_COUNT; i++)
        words[i] = cursor_word(&bytes, elf->is_64_bit);
    return true;
}

static bool find_in_data(const struct go_table *table, u64 *words)
{
    static const char *const homes[] = {".go.module", ".noptrdata", ".data"};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        struct elf_section *section = elf_section_named(table->elf, homes[i]);
        u64 offset;
        if (go_search_section(table->elf, section, is_module, table, &offset))
            return read_words(table->elf, section->address + offset, words);
    }
    return false;
}

struct pointer {
    u64 address, value;
};

// Go's 32-bit targets keep addends in place, so only 64-bit relocations matter.
static bool pointer_at(struct window *relocations, u64 number, struct pointer *pointer)
{
    struct cursor bytes = window_at(relocations, number * sizeof(Elf64_Rela), sizeof(Elf64_Rela));
    pointer->address = cursor_u64(&bytes);
    cursor_skip(&bytes, sizeof(u64));
    pointer->value = cursor_u64(&bytes);
    return !bytes.overrun;
}

// lld leaves a PIE's pointers zero, with their values in the relocations alone.
static bool find_in_relocations(const struct go_table *table, u64 *words)
{
    struct elf *elf = table->elf;
    struct window relocations = window_over(
        elf_section_bytes(elf, elf_section_named(elf, ".rela.dyn")), READ_AHEAD, elf->swap);
    struct pointer first, pointer;
    bool is_found = false;
    for (u64 i = 0; !is_found && pointer_at(&relocations, i, &first); i++)
        is_found = first.value == table->address;
    for (u64 i = 0; is_found && pointer_at(&relocations, i, &pointer); i++) {
        u64 word = (pointer.address - first.address) / sizeof(u64);
        if (word < WORD_COUNT)
            words[word] = pointer.value;
    }
    window_release(&relocations);
    return is_found && words[WORD_NAMES] == table->names_address;
}

// A function with inlined calls, on which a supposed base can be tried.
struct witness {
    struct go_function function;
    u64 size;
};

static size_t find_witnesses(const struct go_table *table, struct window *index,
                             struct witness *witnesses)
{
    struct window functions = window_over(table->functions, READ_AHEAD, table->elf->swap);
    size_t count = 0;
    for (u32 i = 0; i < table->function_count && count < WITNESS_COUNT; i++) {
        struct go_index_entry entry = go_index_entry_at(table, index, i);
        struct witness *witness = &witnesses[count];
        if (!go_read_function(table, &functions, entry.record, &witness->function))
            break;
        witness->size = go_index_entry_at(table, index, i + 1).start - entry.start;
        count += witness->function.calls != GO_NO_CALLS;
    }
    window_release(&functions);
    return count;
}

// Whether each one's first call lies within it, and refers to the start of a name. Zeros would
// pass for that, so some call must be to a name other than the first.
static bool do_witnesses_agree(const struct go_table *table, const struct witness *witnesses,
                               size_t count)
{
    struct window file = window_over(table->elf->bytes, KIB, table->elf->swap);
    bool agree = true, has_later_name = false;
    for (size_t i = 0; i < count && agree; i++) {
        struct go_call call = {0};
        u8 before = 0;
        agree = go_read_call(table, &file, &witnesses[i].function, 0, &call) &&
                call.position < witnesses[i].size &&
                (!call.name || region_read(table->names, &before, 1, call.name - 1)) && !before;
        has_later_name |= call.name != 0;
    }
    window_release(&file);
    return agree && has_later_name;
}

static void find_data_base(struct go_table *table, struct window *index, const u64 *words)
{
    struct witness witnesses[WITNESS_COUNT];
    size_t count = find_witnesses(table, index, witnesses);
    for (size_t i = WORD_FIRST_DATA_BASE; i < WORD_COUNT && !table->has_data_base; i++) {
        table->data_base = words[i];
        table->has_data_base = do_witnesses_agree(table, witnesses, count);
    }
}

bool go_read_module(struct go_table *table)
{
    if (table->layout == GO_1_16) {
        table->has_data_base = true;
        return true;
    }
    u64 words[WORD_COUNT] = {0};
    if (!find_in_data(table, words) && !find_in_relocations(table, words))
        return false;
    table->code_base = words[WORD_CODE_BASE];
    // The ends also disagree where a linker has moved the pieces of very large code apart.
    struct window index = window_over(table->index, KIB, table->elf->swap);
    bool agrees =
        go_index_entry_at(table, &index, table->function_count).start == words[WORD_CODE_END] &&
        go_index_entry_at(table, &index, 0).start == words[WORD_CODE_START];
    if (agrees)
        find_data_base(table, &index, words);
    window_release(&index);
    return agrees;
}
