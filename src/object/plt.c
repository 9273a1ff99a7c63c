// A stub jumps through a word of the GOT, and the relocation of that word says where to. On x86-64
// the word is read from the stub's code, which is right for any linker. Elsewhere, and for code
// that is not recognised, the stubs are taken to be in the order of the relocations. A record holds
// only the number of its target, so no name is read until it is shown.
#include "object/plt.h"

#include "base/context.h"
#include "base/sort.h"
#include "base/vec.h"
#include "base/window.h"
#include "object/elf.h"
#include "object/plain_record.h"

#define MOST_STUBS (1U << 18)
#define READ_AHEAD (16 * KIB)
#define TARGET_NONE NO_SYMBOL
#define TARGET_HEADER (NO_SYMBOL - 1)

struct stub {
    struct plain_record record; // its name is the number of the target
    u64 got_address;
    u64 resolver; // the file offset of an IFUNC's resolver, or 0
};

struct builder {
    struct symbols *symbols;
    struct elf *elf;
    const struct symbol_part *dynsym;
    VEC(struct stub) stubs;
};

struct relocation {
    u64 address, addend;
    u32 symbol, type;
};

struct relocations {
    struct window window;
    bool is_64_bit, has_addends;
    size_t entry_size;
    u64 offset;
};

DEFINE_SORT(sort_by_got_address, struct stub, a->got_address < b->got_address)
DEFINE_SORT(sort_by_resolver, struct stub, a->resolver < b->resolver)
DEFINE_SORT(sort_by_start, struct stub, a->record.start < b->record.start)

static struct relocations relocations_in(struct elf *elf, const char *with_addends,
                                         const char *without)
{
    struct elf_section *section = elf_section_named(elf, with_addends);
    bool has_addends = section;
    section = section ? section : elf_section_named(elf, without);
    if (section && section->type != (has_addends ? SHT_RELA : SHT_REL))
        section = NULL;
    return (struct relocations){
        .window = window_over(elf_section_bytes(elf, section), READ_AHEAD, elf->swap),
        .is_64_bit = elf->is_64_bit,
        .has_addends = has_addends,
        .entry_size = (size_t)(elf->is_64_bit ? 8 : 4) * (has_addends ? 3 : 2),
    };
}

static ALWAYS_INLINE bool next_relocation(struct relocations *list, struct relocation *relocation)
{
    struct cursor cursor = window_at(&list->window, list->offset, list->entry_size);
    list->offset += list->entry_size;
    relocation->address = cursor_word(&cursor, list->is_64_bit);
    u64 info = cursor_word(&cursor, list->is_64_bit);
    relocation->symbol = (u32)(list->is_64_bit ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
    relocation->type = (u32)(list->is_64_bit ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
    relocation->addend = list->has_addends ? cursor_word(&cursor, list->is_64_bit) : 0;
    return !cursor.overrun;
}

static void set_target(const struct builder *builder, struct stub *stub,
                       struct relocation relocation)
{
    if (relocation.symbol && relocation.symbol < builder->dynsym->count)
        stub->record.name = builder->dynsym->first + relocation.symbol;
    else if (!relocation.symbol && relocation.addend)
        elf_address_to_offset(builder->elf, relocation.addend, &stub->resolver);
}

static struct stub *add_stub(struct builder *builder, u64 start, u64 size, u32 target)
{
    struct stub stub = {.record = {start, symbol_size(size), target}};
    return builder->stubs.count < MOST_STUBS &&
                   vec_push(builder->elf->context, &builder->stubs, stub)
               ? vec_last(&builder->stubs)
               : NULL;
}

static struct elf_section *code_section(const struct elf *elf, const char *name)
{
    struct elf_section *section = elf_section_named(elf, name);
    return section && section->flags & SHF_EXECINSTR ? section : NULL;
}

static bool skip_code(struct cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    bool matches = cursor_left(code) >= size && memcmp(code->at, bytes, size) == 0;
    cursor_skip(code, matches ? size : 0);
    return matches;
}

// The address of the word that an x86-64 stub jumps through, or 0.
static u64 jump_word(struct cursor code, u64 address)
{
    const u8 *start = code.at;
    skip_code(&code, "\xf3\x0f\x1e\xfa"); // endbr64
    if (skip_code(&code, "\x41\xbb"))     // mov $index, %r11d
        cursor_u32(&code);
    skip_code(&code, "\xf2");          // bnd
    if (!skip_code(&code, "\xff\x25")) // jmp *distance(%rip)
        return 0;
    s64 distance = (s32)cursor_u32(&code);
    return code.overrun ? 0 : address + (u64)(code.at - start) + (u64)distance;
}

// Adds the stubs that can be decoded. Returns the offset of the first, or the section's size.
static u64 decode_x86_64_stubs(struct builder *builder, struct elf_section *section)
{
    struct window window =
        window_over(elf_section_bytes(builder->elf, section), READ_AHEAD, builder->elf->swap);
    // Stubs have 8 or 16 bytes, and not every linker says which: a short one is a jump and padding.
    struct cursor first = window_at(&window, 0, 16);
    bool is_short = section->entry_size == 8 || (skip_code(&first, "\xff\x25") &&
                                                 (cursor_u32(&first), cursor_u8(&first) != 0x68));
    u64 size = is_short ? 8 : 16, header_size = section->size;
    for (u64 at = 0; at + size <= window.region.size; at += size) {
        struct cursor code = window_at(&window, at, size);
        u64 word = jump_word(cursor_take(&code, size), section->address + at);
        if (!word)
            continue;
        struct stub *stub = add_stub(builder, section->offset + at, size, TARGET_NONE);
        if (!stub)
            break;
        stub->got_address = word;
        header_size = MIN(header_size, at);
    }
    window_release(&window);
    return header_size;
}

// The stubs are sorted by GOT address.
static void match_relocations(struct builder *builder, struct relocations list)
{
    struct stub *stubs = builder->stubs.items;
    size_t count = builder->stubs.count;
    for (struct relocation relocation; count && next_relocation(&list, &relocation);) {
        if (relocation.type == R_X86_64_RELATIVE)
            continue;
        size_t low = 0;
        for (size_t high = count; low < high;) {
            size_t middle = (low + high) / 2;
            if (stubs[middle].got_address < relocation.address)
                low = middle + 1;
            else
                high = middle;
        }
        if (low < count && stubs[low].got_address == relocation.address)
            set_target(builder, &stubs[low], relocation);
    }
    window_release(&list.window);
}

struct plt_shape {
    u64 header_size, stub_size;
};

static struct plt_shape usual_shape(u16 machine, const struct elf_section *plt)
{
    switch (machine) {
    case EM_386:
    case EM_X86_64:
        return (struct plt_shape){16, 16};
    case EM_ARM:
        return (struct plt_shape){20, 12};
    case EM_AARCH64:
    case EM_RISCV:
    case EM_LOONGARCH:
        return (struct plt_shape){32, 16};
    case EM_SPARC:
        return (struct plt_shape){48, 12};
    case EM_SPARCV9:
        return (struct plt_shape){128, 32};
    default:
        return (struct plt_shape){plt->entry_size, plt->entry_size};
    }
}

static struct plt_shape shape_of(u16 machine, const struct elf_section *plt, u64 count,
                                 bool has_tls_stub)
{
    struct plt_shape shape = usual_shape(machine, plt);
    if (plt->size == count * shape.stub_size)
        return (struct plt_shape){0, shape.stub_size};
    if (machine == EM_386 && plt->size == count * 8)
        return (struct plt_shape){0, 8};
    // Branch protection makes stubs longer, and so does lld on Arm.
    if (machine == EM_AARCH64 && plt->size == 32 + count * 24 + (has_tls_stub ? 32 : 0))
        return (struct plt_shape){32, 24};
    if (machine == EM_ARM && plt->size == 32 + count * 16)
        return (struct plt_shape){32, 16};
    return shape;
}

static bool is_tls_descriptor(u16 machine, u32 type)
{
    return (machine == EM_AARCH64 && type == R_AARCH64_TLSDESC) ||
           (machine == EM_ARM && type == R_ARM_TLS_DESC) ||
           (machine == EM_386 && type == R_386_TLS_DESC);
}

static void find_stubs_in_order(struct builder *builder, const struct elf_section *plt)
{
    struct elf *elf = builder->elf;
    struct relocations list = relocations_in(elf, ".rela.plt", ".rel.plt");
    bool has_tls_stub = false;
    for (struct relocation relocation; next_relocation(&list, &relocation);) {
        if (is_tls_descriptor(elf->machine, relocation.type)) {
            has_tls_stub = true;
            continue;
        }
        struct stub *stub = add_stub(builder, 0, 0, TARGET_NONE);
        if (!stub)
            break;
        stub->got_address = relocation.address;
        set_target(builder, stub, relocation);
    }
    window_release(&list.window);
    sort_by_got_address(builder->stubs.items, builder->stubs.count, NULL);

    const struct elf_section *second = code_section(elf, ".plt.sec");
    const struct elf_section *home = second ? second : plt;
    struct plt_shape shape = shape_of(elf->machine, home, builder->stubs.count, has_tls_stub);
    // If the stubs do not fit, the layout is not the one assumed, and every name could be wrong.
    // On x86, where retpolines make for other sizes, they must fill the section.
    u64 size = shape.header_size + builder->stubs.count * shape.stub_size;
    bool is_x86 = elf->machine == EM_X86_64 || elf->machine == EM_386;
    if (!shape.stub_size || shape.stub_size > UINT16_MAX || size > home->size ||
        (is_x86 && size != home->size)) {
        builder->stubs.count = 0;
        return;
    }
    u64 start = home->offset + shape.header_size;
    vec_for_each (stub, &builder->stubs) {
        stub->record.start = start;
        stub->record.size = (u32)shape.stub_size;
        start += shape.stub_size;
    }
    if (second || shape.header_size)
        add_stub(builder, plt->offset, second ? plt->size : shape.header_size, TARGET_HEADER);
}

static void find_x86_64_stubs(struct builder *builder, struct elf_section *plt)
{
    struct elf *elf = builder->elf;
    struct elf_section *second = code_section(elf, ".plt.sec");
    struct elf_section *eager = code_section(elf, ".plt.got");
    u64 header_size = plt ? decode_x86_64_stubs(builder, plt) : 0;
    if (second)
        decode_x86_64_stubs(builder, second);
    if (plt && !builder->stubs.count) {
        find_stubs_in_order(builder, plt);
        header_size = builder->stubs.count ? 0 : header_size;
    }
    if (header_size)
        add_stub(builder, plt->offset, header_size, TARGET_HEADER);
    if (eager)
        decode_x86_64_stubs(builder, eager);
    sort_by_got_address(builder->stubs.items, builder->stubs.count, NULL);
    match_relocations(builder, relocations_in(elf, ".rela.plt", ".rel.plt"));
    if (eager)
        match_relocations(builder, relocations_in(elf, ".rela.dyn", ".rel.dyn"));
}

// An IFUNC's stub takes the name of its resolver.
static void name_resolvers(struct builder *builder)
{
    struct context *context = builder->elf->context;
    sort_by_resolver(builder->stubs.items, builder->stubs.count, NULL);
    VEC(u64) resolvers = {0};
    vec_for_each (stub, &builder->stubs)
        if (stub->resolver && (!resolvers.count || *vec_last(&resolvers) != stub->resolver) &&
            !vec_push(context, &resolvers, stub->resolver))
            break;
    struct symbol_hit *hits =
        mem_alloc_array(context, MEMORY_SYMBOLS, resolvers.count, sizeof *hits);
    if (hits && resolvers.count &&
        symbol_stream_lookup(builder->symbols, resolvers.items, resolvers.count, hits)) {
        size_t at = 0;
        vec_for_each (stub, &builder->stubs) {
            at += stub->resolver > resolvers.items[at];
            if (stub->resolver && hits[at].start == stub->resolver)
                stub->record.name = hits[at].number;
        }
    }
    mem_free(context, hits);
    vec_free(context, &resolvers);
}

static size_t decode(const struct symbol_part *part, struct cursor records, u32 number,
                     struct symbol_entry *entries)
{
    (void)part;
    return plain_records_decode(records, number, RANK_TYPED + RANK_GLOBAL, entries);
}

static void compose_name(struct symbols *symbols, struct cursor bytes, struct name_reader *reader,
                         struct text *text)
{
    struct plain_record record = plain_record_parse(&bytes);
    if (record.name == TARGET_HEADER) {
        text_add(text, ".plt");
        return;
    }
    size_t length = text->length;
    name_reader_append(reader, symbols, record.name, text);
    if (text->length == length)
        text_format(text, "offset_%#llx", (unsigned long long)record.start);
    text_add(text, "@plt");
}

static const struct symbol_format plt_format = {.decode = decode, .compose_name = compose_name};

static struct spool *write_part(struct builder *builder)
{
    sort_by_start(builder->stubs.items, builder->stubs.count, NULL);
    struct spool *spool = spool_create(builder->elf->context, SPOOL_PREFER_MEMORY);
    if (!spool)
        return NULL;
    vec_for_each (stub, &builder->stubs)
        if (!spool_append(spool, &stub->record, sizeof stub->record))
            break;
    symbols_add_part(builder->symbols, (struct symbol_part){
                                           .format = &plt_format,
                                           .records = spool_region(spool),
                                           .record_size = sizeof(struct plain_record),
                                       });
    return spool;
}

struct spool *plt_add_part(struct symbols *symbols, struct elf *elf,
                           const struct symbol_part *dynsym)
{
    struct builder builder = {symbols, elf, dynsym, .stubs.kind = MEMORY_SYMBOLS};
    struct elf_section *plt = code_section(elf, ".plt");
    if (elf->machine == EM_X86_64)
        find_x86_64_stubs(&builder, plt);
    else if (plt)
        find_stubs_in_order(&builder, plt);
    struct spool *spool = NULL;
    if (builder.stubs.count) {
        name_resolvers(&builder);
        spool = write_part(&builder);
    }
    vec_free(elf->context, &builder.stubs);
    return spool;
}
