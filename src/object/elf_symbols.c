// The table of an ELF file: .symtab, then .dynsym, then the PLT.
#include "base/context.h"
#include "base/window.h"
#include "object/elf.h"
#include "object/plt.h"
#include "object/symbol_table.h"

// What the records of one symbol section need for decoding.
struct origin {
    struct elf *elf; // the file that holds the section
    struct elf *layout;
    bool is_kernel;
};

struct elf_symbols {
    struct symbols symbols;
    struct origin symtab, dynsym;
    struct spool *plt;
};

struct elf_symbol {
    u64 value, size;
    u32 name;
    u16 section;
    u8 info, other;
};

// How the symbols of one section are treated.
struct placement {
    u32 section;
    bool is_loaded, has_labels, has_descriptors;
    u64 low, size;    // the values that lie within the section
    u64 displacement; // from a value to an address in the table's terms
};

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

static u64 displacement_of(const struct origin *origin, const struct elf_section *section, u64 low)
{
    u64 offset;
    if (origin->is_kernel)
        return 0;
    if (elf_address_to_offset(origin->layout, low, &offset))
        return offset - low;
    const struct elf_section *twin = elf_section_named(origin->layout, section->name);
    return (twin && origin->elf != origin->layout ? twin : section)->offset - low;
}

static struct placement placement_of(const struct origin *origin, u32 index)
{
    const struct elf *elf = origin->elf;
    const struct elf_section *section =
        index != SHN_UNDEF && index < SHN_LORESERVE ? elf_section_at(elf, index) : NULL;
    if (!section || !(section->flags & SHF_ALLOC))
        return (struct placement){.section = index};
    // A module's map starts at .text. Where the kernel put its other sections is not recorded.
    bool is_module = origin->is_kernel && elf->type == ET_REL;
    u64 low = elf->type == ET_REL ? 0 : section->address;
    return (struct placement){
        .section = index,
        .is_loaded = !is_module || same_text(section->name, ".text"),
        .has_labels = strstr(section->name, "text") || strstr(section->name, "data"),
        .has_descriptors = elf->machine == EM_PPC64 && same_text(section->name, ".opd"),
        .low = low,
        .size = section->size,
        .displacement = displacement_of(origin, section, low),
    };
}

// What decoding a block of records remembers.
struct decoder {
    const struct origin *origin;
    struct placement placements[32]; // by section, modulo their number
    bool has_markers;
    struct window names;
    u32 last_marker; // linkers merge equal names, so the same one comes again and again
};

static ALWAYS_INLINE const struct placement *place(struct decoder *decoder, u32 section)
{
    struct placement *placement = &decoder->placements[section % COUNT_OF(decoder->placements)];
    if (UNLIKELY(placement->section != section))
        *placement = placement_of(decoder->origin, section);
    return placement;
}

static bool is_marker_name(const struct origin *origin, const char *name)
{
    if (origin->is_kernel)
        return name[0] == '$' || starts_with(name, ".L") || starts_with(name, "L0");
    if (name[0] != '$' || !name[1])
        return false;
    if (origin->elf->machine == EM_RISCV)
        return name[1] == 'd' || name[1] == 'x';
    return strchr("adtx", name[1]) && (!name[2] || name[2] == '.');
}

// Whether a label is only the assembler's note, such as where code gives way to data.
static bool is_marker(struct decoder *decoder, u32 name)
{
    if (name == decoder->last_marker)
        return true;
    char start[4] = {0};
    struct cursor cursor = window_at(&decoder->names, name, sizeof start - 1);
    for (size_t i = 0; i < sizeof start - 1; i++)
        start[i] = (char)cursor_u8(&cursor);
    if (!is_marker_name(decoder->origin, start))
        return false;
    decoder->last_marker = name;
    return true;
}

static bool is_wanted_label(struct decoder *decoder, const struct placement *placement, u32 name,
                            u8 visibility)
{
    return placement->has_labels && visibility != STV_HIDDEN && visibility != STV_INTERNAL &&
           !(decoder->has_markers && is_marker(decoder, name));
}

// On ppc64 with the first ABI, a function's symbol is at a descriptor that points to its code.
// Returns the code's section, or SHN_UNDEF.
static u32 follow_descriptor(const struct origin *origin, u64 descriptor, u64 *code)
{
    struct elf_section *descriptors = elf_section_named(origin->layout, ".opd");
    u8 bytes[sizeof(u64)];
    if (!descriptors || !region_read(elf_section_bytes(origin->layout, descriptors), bytes,
                                     sizeof bytes, descriptor - descriptors->address))
        return SHN_UNDEF;
    struct cursor cursor = cursor_over(bytes, sizeof bytes, origin->layout->swap);
    *code = cursor_u64(&cursor);
    for (u32 i = 0; i < origin->elf->section_count; i++) {
        const struct elf_section *section = &origin->elf->sections[i];
        if (section->flags & SHF_EXECINSTR && *code - section->address < section->size)
            return i;
    }
    return SHN_UNDEF;
}

static ALWAYS_INLINE unsigned rank_of(u8 info)
{
    unsigned binding = ELF64_ST_BIND(info);
    return (ELF64_ST_TYPE(info) == STT_NOTYPE ? 0 : RANK_TYPED) + (binding != STB_WEAK) +
           (binding == STB_GLOBAL);
}

static ALWAYS_INLINE bool make_entry(struct decoder *decoder, struct elf_symbol symbol, u32 number,
                                     struct symbol_entry *entry)
{
    const struct placement *placement = place(decoder, symbol.section);
    unsigned type = ELF64_ST_TYPE(symbol.info);
    if (!placement->is_loaded || !symbol.name)
        return false;
    if (type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC &&
        !(type == STT_NOTYPE &&
          is_wanted_label(decoder, placement, symbol.name, ELF64_ST_VISIBILITY(symbol.other))))
        return false;
    if (UNLIKELY(placement->has_descriptors)) {
        u64 code = 0;
        placement = place(decoder, follow_descriptor(decoder->origin, symbol.value, &code));
        symbol.value = code;
        if (!placement->is_loaded)
            return false;
    }
    u64 size = symbol.size;
    if (UNLIKELY(!size)) {
        if (symbol.value - placement->low >= placement->size)
            return false;
        size = placement->size - (symbol.value - placement->low);
    }
    entry->start = symbol.value + placement->displacement;
    entry->size = symbol_size(size);
    entry->tag = tag_of(number, rank_of(symbol.info), !symbol.size);
    return true;
}

static ALWAYS_INLINE size_t decode_as(struct decoder *decoder, struct cursor records, u32 number,
                                      struct symbol_entry *entries, bool is_64_bit, bool swap)
{
    size_t size = is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    bool has_thumb = !is_64_bit && decoder->origin->elf->machine == EM_ARM;
    struct symbol_entry *entry = entries;
    for (; cursor_left(&records) >= size; number++) {
        struct elf_symbol symbol =
            parse_symbol(cursor_over(cursor_bytes(&records, size), size, swap), is_64_bit);
        unsigned type = ELF64_ST_TYPE(symbol.info);
        if (has_thumb && (type == STT_FUNC || type == STT_GNU_IFUNC))
            symbol.value &= ~(u64)1;
        if (make_entry(decoder, symbol, number, entry))
            entry++;
    }
    return (size_t)(entry - entries);
}

static size_t decode(const struct symbol_part *part, struct cursor records, u32 number,
                     struct symbol_entry *entries)
{
    const struct origin *origin = part->argument;
    const struct elf *elf = origin->elf;
    struct decoder decoder = {
        .origin = origin,
        .has_markers = origin->is_kernel || elf->machine == EM_ARM || elf->machine == EM_AARCH64 ||
                       elf->machine == EM_RISCV,
        .names = window_over(part->names, 2000, false),
    };
    // The usual case gets a loop of its own, in which the cursor's checks fold away.
    size_t count = elf->is_64_bit && !elf->swap
                       ? decode_as(&decoder, records, number, entries, true, false)
                       : decode_as(&decoder, records, number, entries, elf->is_64_bit, elf->swap);
    window_release(&decoder.names);
    return count;
}

static struct symbol_record describe(const struct symbol_part *part, struct cursor record)
{
    const struct origin *origin = part->argument;
    struct elf_symbol symbol = parse_symbol(record, origin->elf->is_64_bit);
    struct symbol_record described = {symbol.value, symbol.name, symbol.section != SHN_UNDEF};
    const struct elf_section *section =
        symbol.section < SHN_LORESERVE ? elf_section_at(origin->elf, symbol.section) : NULL;
    if (section && described.has_address)
        described.address +=
            displacement_of(origin, section, origin->elf->type == ET_REL ? 0 : section->address);
    return described;
}

static const struct symbol_format elf_format = {.decode = decode, .describe = describe};

static void add_section(struct symbols *symbols, const struct origin *origin, u32 type)
{
    struct elf *elf = origin->elf;
    struct elf_section *section = elf_section_of_type(elf, type);
    struct symbol_part part = {
        .format = &elf_format,
        .argument = origin,
        .record_size = elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym),
        .swap = elf->swap,
        .has_mangled_names = !origin->is_kernel,
    };
    if (section) {
        struct elf_section *names = elf_section_at(elf, section->link);
        if (names && names->type == SHT_STRTAB &&
            range_fits(names->offset, names->size, elf->bytes.size) &&
            range_fits(section->offset, section->size, elf->bytes.size)) {
            part.records = elf_section_bytes(elf, section);
            part.names = elf_section_bytes(elf, names);
        } else {
            context_warn(elf->context, "%s: the symbol table %s is damaged, so it is not used",
                         elf->path, section->name);
        }
    }
    symbols_add_part(symbols, part);
}

static bool check_files(struct symbols *symbols)
{
    const struct origin *origin = &CONTAINER_OF(symbols, struct elf_symbols, symbols)->symtab;
    return elf_check_unchanged(origin->elf) &&
           (origin->layout == origin->elf || elf_check_unchanged(origin->layout));
}

static void destroy(struct symbols *symbols)
{
    struct elf_symbols *table = CONTAINER_OF(symbols, struct elf_symbols, symbols);
    spool_destroy(table->plt);
    mem_free(symbols->context, table);
}

struct symbols *symbols_from_elf(struct context *context, struct elf_symbol_files files)
{
    struct elf_symbols *table = mem_alloc_as(context, MEMORY_SYMBOLS, sizeof *table);
    if (!table)
        return NULL;
    struct symbols *symbols = &table->symbols;
    symbols_init(symbols, context);
    symbols->destroy = destroy;
    symbols->check = check_files;
    table->symtab = (struct origin){files.table, files.layout, files.is_kernel};
    table->dynsym = (struct origin){files.layout, files.layout, files.is_kernel};
    add_section(symbols, &table->symtab, SHT_SYMTAB);
    add_section(symbols, &table->dynsym, SHT_DYNSYM);
    if (!files.is_kernel)
        table->plt = plt_add_part(symbols, files.layout, &symbols->parts[symbols->part_count - 1]);
    if (!context_failed(context))
        return symbols;
    symbols_destroy(symbols);
    return NULL;
}
