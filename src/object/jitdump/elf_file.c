#include "base/context.h"
#include "base/encoder.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "base/window.h"
#include "object/dwarf/constants.h"
#include "object/jitdump/dump.h"
#include "object/jitdump_elf.h"

#include <elf.h>

#define CODE_AT JITDUMP_ELF_CODE_OFFSET
#define LOAD_INDEX_AT 48
#define OFFSETS_AT_ONCE 2048
#define MOST_SECTIONS 12
#define TEXT_SECTION 1
#define DWARF_VERSION 4
#define TAG_COMPILE_UNIT 0x11
#define FIRST_SPECIAL_OPCODE 13

struct section {
    u32 name, type;
    u64 flags, offset, size;
    u32 link, info, entry_size;
};

struct elf_draft {
    const struct jitdump *dump;
    struct jit_function function;
    struct encoder out;
    struct text section_names, name;
    struct section sections[MOST_SECTIONS];
    u32 section_count;
    u64 loaded_size;
    const struct section *frame_header; // null without unwind data
};

const char *jitdump_path(const struct jitdump *dump)
{
    return dump->file->path;
}

bool jitdump_find_function(const struct jitdump *dump, u64 offset,
                           struct jitdump_function *function)
{
    struct jit_function found;
    u8 bytes[JIT_LOAD_SIZE];
    if (!jitdump_function_at(dump, offset, &found) ||
        !region_read(dump->bytes, bytes, sizeof bytes, found.load_at))
        return false;
    struct cursor load = cursor_over(bytes, sizeof bytes, dump->swap);
    struct cursor pid = cursor_ahead(load, JIT_RECORD_HEADER_SIZE);
    struct cursor index = cursor_ahead(load, LOAD_INDEX_AT);
    *function =
        (struct jitdump_function){found.offset, found.size, cursor_u32(&pid), cursor_u64(&index)};
    return true;
}

static void add_word(const struct elf_draft *draft, struct text *text, u64 value)
{
    encode_word((struct encoder){text, draft->out.swap}, value, draft->dump->is_64_bit);
}

static void align(struct elf_draft *draft)
{
    text_repeat(draft->out.text, '\0', (s64)(-draft->out.text->length % sizeof(u64)));
}

static void add_region(struct elf_draft *draft, struct region region)
{
    char *room = text_reserve(draft->out.text, region.size);
    if (room && region_read(region, room, region.size, 0))
        draft->out.text->length += region.size;
}

// Makes a section of what has been added since `start`.
static struct section *end_section(struct elf_draft *draft, const char *name, u32 type, u64 flags,
                                   u64 start)
{
    struct section *section = &draft->sections[draft->section_count++];
    *section = (struct section){(u32)draft->section_names.length, type, flags, start,
                                draft->out.text->length - start};
    text_append(&draft->section_names, name, strlen(name) + 1);
    return section;
}

// The instructions end the record, unless the runtime has left them out.
static void add_code(struct elf_draft *draft)
{
    u32 size = draft->function.size;
    struct region load = jitdump_record_at(draft->dump, draft->function.load_at);
    struct window window = window_over(load, KIB, false);
    window_append_string(&window, JIT_LOAD_SIZE, LONGEST_SYMBOL_NAME, &draft->name);
    window_release(&window);
    if (load.size > JIT_LOAD_SIZE + (u64)size)
        add_region(draft, region_slice(load, load.size - size, size));
    else if (size <= LARGEST_UNSAVED_CODE)
        text_repeat(draft->out.text, '\0', size);
    else
        context_fail(draft->dump->context, FAILURE_INPUT,
                     "%s: a function whose code was not saved is over the limit of %zu MiB",
                     jitdump_path(draft->dump), LARGEST_UNSAVED_CODE / MIB);
    end_section(draft, ".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, CODE_AT);
}

// The runtime has made its pointers relative, for frames that follow the code.
static void add_unwind_data(struct elf_draft *draft)
{
    u8 bytes[2 * sizeof(u64)];
    struct region record = jitdump_record_at(draft->dump, draft->function.unwind_at);
    if (!region_read(record, bytes, sizeof bytes, JIT_RECORD_HEADER_SIZE))
        return;
    struct cursor sizes = cursor_over(bytes, sizeof bytes, draft->dump->swap);
    u64 total = cursor_u64(&sizes), header_size = cursor_u64(&sizes);
    align(draft);
    u64 start = draft->out.text->length;
    add_region(draft, region_slice(record, JIT_UNWIND_SIZE, total - header_size));
    end_section(draft, ".eh_frame", SHT_PROGBITS, SHF_ALLOC, start);
    struct region header = region_slice(record, JIT_UNWIND_SIZE + total - header_size, header_size);
    start = draft->out.text->length;
    u8 version;
    if (!region_read(header, &version, sizeof version, 0) || version != 1)
        return;
    add_region(draft, header);
    draft->frame_header = end_section(draft, ".eh_frame_hdr", SHT_PROGBITS, SHF_ALLOC, start);
}

struct line_program {
    struct text files, steps, path; // the last is that of the latest row
    u32 file_count, line;
    u64 offset, chunk_start;
};

// A dump's lines are visited in order.
static void add_row(void *argument, size_t index, const struct source_frame *frames, size_t count)
{
    (void)count;
    struct line_program *program = argument;
    struct encoder out = {&program->steps};
    bool is_new_file = !same_text(text_string(&program->path), frames->path);
    if (!is_new_file && frames->line == program->line)
        return;
    if (is_new_file) {
        program->path.length = 0;
        text_add(&program->path, frames->path);
        // No folder, time or size follows the name.
        encode_padded((struct encoder){&program->files}, frames->path, program->path.length,
                      program->path.length + 4);
        encode_u8(out, DW_LNS_set_file);
        encode_uleb(out, ++program->file_count);
    }
    encode_u8(out, DW_LNS_advance_pc);
    encode_uleb(out, program->chunk_start + index - program->offset);
    encode_u8(out, DW_LNS_advance_line);
    encode_sleb(out, (s64)frames->line - program->line);
    encode_u8(out, DW_LNS_copy);
    program->offset = program->chunk_start + index;
    program->line = frames->line;
}

static void compile_lines(const struct elf_draft *draft, struct line_program *program)
{
    struct encoder out = {&program->steps};
    encode_u8(out, 0);
    encode_u8(out, draft->dump->is_64_bit ? 1 + sizeof(u64) : 1 + sizeof(u32));
    encode_u8(out, DW_LNE_set_address);
    add_word(draft, &program->steps, CODE_AT);
    u64 offsets[OFFSETS_AT_ONCE], size = draft->function.size;
    for (; program->chunk_start < size; program->chunk_start += OFFSETS_AT_ONCE) {
        size_t count = MIN(size - program->chunk_start, (u64)OFFSETS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            offsets[i] = draft->function.offset + program->chunk_start + i;
        if (!jitdump_lines(draft->dump, offsets, count, add_row, program))
            return;
    }
    encode_u8(out, DW_LNS_advance_pc);
    encode_uleb(out, size - program->offset);
    text_append(out.text, (const u8[]){0, 1, DW_LNE_end_sequence}, 3);
}

static void add_line_section(struct elf_draft *draft, const struct line_program *program)
{
    // Steps of one byte, no special opcodes to speak of, the operands of the others, no folders.
    static const u8 rules[] = {1, 1, 1, 0, 1, FIRST_SPECIAL_OPCODE, 0, 1, 1, 1, 1, 0, 0, 0,
                               1, 0, 0, 1, 0};
    u64 start = draft->out.text->length, header_size = sizeof rules + program->files.length + 1;
    encode_u32(draft->out, (u32)(sizeof(u16) + sizeof(u32) + header_size + program->steps.length));
    encode_u16(draft->out, DWARF_VERSION);
    encode_u32(draft->out, (u32)header_size);
    text_append(draft->out.text, rules, sizeof rules);
    encode_padded(draft->out, program->files.bytes, program->files.length,
                  program->files.length + 1);
    text_append(draft->out.text, program->steps.bytes, program->steps.length);
    end_section(draft, ".debug_line", SHT_PROGBITS, 0, start);
}

// One unit with no children, which leads readers to the lines.
static void add_unit(struct elf_draft *draft, const char *path)
{
    // clang-format off
    static const u8 abbreviations[] = {
        1, TAG_COMPILE_UNIT, 0,
        DW_AT_name, DW_FORM_string,
        DW_AT_stmt_list, DW_FORM_sec_offset,
        DW_AT_low_pc, DW_FORM_addr,
        DW_AT_high_pc, DW_FORM_data4,
        0, 0, 0,
    };
    // clang-format on
    u64 start = draft->out.text->length;
    text_append(draft->out.text, abbreviations, sizeof abbreviations);
    end_section(draft, ".debug_abbrev", SHT_PROGBITS, 0, start);

    SCOPED_TEXT unit = text_empty(draft->dump->context);
    struct encoder out = {&unit, draft->out.swap};
    encode_u16(out, DWARF_VERSION);
    encode_u32(out, 0);
    encode_u8(out, draft->dump->is_64_bit ? sizeof(u64) : sizeof(u32));
    encode_u8(out, 1);
    text_append(&unit, path, strlen(path) + 1);
    encode_u32(out, 0);
    add_word(draft, &unit, CODE_AT);
    encode_u32(out, draft->function.size);
    start = draft->out.text->length;
    encode_u32(draft->out, (u32)unit.length);
    text_append(draft->out.text, unit.bytes, unit.length);
    end_section(draft, ".debug_info", SHT_PROGBITS, 0, start);
}

static void add_lines(struct elf_draft *draft)
{
    struct text empty = text_empty(draft->dump->context);
    struct line_program program = {empty, empty, empty, .line = 1};
    compile_lines(draft, &program);
    if (program.file_count) {
        add_line_section(draft, &program);
        add_unit(draft, text_string(&program.files));
    }
    text_free(&program.files);
    text_free(&program.steps);
    text_free(&program.path);
}

static void add_symbol(struct elf_draft *draft)
{
    struct encoder out = draft->out;
    bool is_wide = draft->dump->is_64_bit;
    u32 entry_size = is_wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    u64 start = out.text->length;
    encode_u8(out, 0);
    encode_padded(out, draft->name.bytes, draft->name.length, draft->name.length + 1);
    u32 names = draft->section_count;
    end_section(draft, ".strtab", SHT_STRTAB, 0, start);
    align(draft);
    start = out.text->length;
    text_repeat(out.text, '\0', entry_size);
    encode_u32(out, 1);
    if (!is_wide) {
        encode_u32(out, CODE_AT);
        encode_u32(out, draft->function.size);
    }
    encode_u8(out, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC));
    encode_u8(out, STV_DEFAULT);
    encode_u16(out, TEXT_SECTION);
    if (is_wide) {
        encode_u64(out, CODE_AT);
        encode_u64(out, draft->function.size);
    }
    struct section *table = end_section(draft, ".symtab", SHT_SYMTAB, 0, start);
    table->link = names;
    table->info = 1;
    table->entry_size = entry_size;
}

static struct build_id add_build_id(struct elf_draft *draft)
{
    struct text *file = draft->out.text;
    struct fingerprint hashes[] = {fingerprint_bytes(file->bytes, file->length, 0),
                                   fingerprint_bytes(file->bytes, file->length, 1)};
    struct build_id build_id = build_id_from(hashes, BUILD_ID_MOST);
    u64 start = file->length;
    encode_u32(draft->out, sizeof "GNU");
    encode_u32(draft->out, BUILD_ID_MOST);
    encode_u32(draft->out, NT_GNU_BUILD_ID);
    text_append(file, "GNU", sizeof "GNU");
    text_append(file, build_id.bytes, BUILD_ID_MOST);
    end_section(draft, ".note.gnu.build-id", SHT_NOTE, 0, start);
    return build_id;
}

// Returns where the table starts.
static u64 add_section_table(struct elf_draft *draft)
{
    struct text *file = draft->out.text;
    struct section *names = end_section(draft, ".shstrtab", SHT_STRTAB, 0, file->length);
    names->size = draft->section_names.length;
    text_append(file, draft->section_names.bytes, names->size);
    align(draft);
    u64 start = file->length;
    for (u32 i = 0; i < draft->section_count; i++) {
        const struct section *section = &draft->sections[i];
        encode_u32(draft->out, section->name);
        encode_u32(draft->out, section->type);
        add_word(draft, file, section->flags);
        add_word(draft, file, section->flags & SHF_ALLOC ? section->offset : 0);
        add_word(draft, file, section->offset);
        add_word(draft, file, section->size);
        encode_u32(draft->out, section->link);
        encode_u32(draft->out, section->info);
        add_word(draft, file, section->type == SHT_NOTE ? sizeof(u32) : i > 0); // the alignment
        add_word(draft, file, section->entry_size);
    }
    return start;
}

static void add_segment(const struct elf_draft *draft, struct encoder out, u32 type, u32 flags,
                        u64 offset, u64 size)
{
    encode_u32(out, type);
    if (draft->dump->is_64_bit)
        encode_u32(out, flags);
    const u64 words[] = {offset, offset, offset, size, size};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_word(draft, out.text, words[i]);
    if (!draft->dump->is_64_bit)
        encode_u32(out, flags);
    add_word(draft, out.text, 1);
}

static void fill_header(struct elf_draft *draft, u64 sections_at)
{
    SCOPED_TEXT header = text_empty(draft->dump->context);
    struct encoder out = {&header, draft->out.swap};
    bool is_wide = draft->dump->is_64_bit;
    const u8 identity[] = {ELFMAG0,
                           ELFMAG1,
                           ELFMAG2,
                           ELFMAG3,
                           is_wide ? ELFCLASS64 : ELFCLASS32,
                           out.swap != HOST_IS_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB,
                           EV_CURRENT};
    u16 size = is_wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    encode_padded(out, identity, sizeof identity, EI_NIDENT);
    encode_u16(out, ET_DYN);
    encode_u16(out, draft->dump->machine);
    encode_u32(out, EV_CURRENT);
    add_word(draft, &header, CODE_AT);
    add_word(draft, &header, size);
    add_word(draft, &header, sections_at);
    encode_u32(out, 0);
    encode_u16(out, size);
    encode_u16(out, is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
    encode_u16(out, draft->frame_header ? 2 : 1);
    encode_u16(out, is_wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
    encode_u16(out, (u16)draft->section_count);
    encode_u16(out, (u16)(draft->section_count - 1));
    add_segment(draft, out, PT_LOAD, PF_R | PF_X, 0, draft->loaded_size);
    if (draft->frame_header)
        add_segment(draft, out, PT_GNU_EH_FRAME, PF_R, draft->frame_header->offset,
                    draft->frame_header->size);
    if (!context_failed(draft->dump->context))
        memcpy(draft->out.text->bytes, header.bytes, header.length);
}

bool jitdump_append_elf(const struct jitdump *dump, const struct jitdump_function *function,
                        struct text *file, struct build_id *build_id)
{
    struct elf_draft draft = {.dump = dump,
                              .out = {file, dump->swap},
                              .section_names = text_empty(dump->context),
                              .name = text_empty(dump->context)};
    if (!jitdump_function_at(dump, function->offset, &draft.function))
        return false;
    end_section(&draft, "", SHT_NULL, 0, 0);
    text_repeat(file, '\0', CODE_AT);
    add_code(&draft);
    if (draft.function.unwind_at)
        add_unwind_data(&draft);
    draft.loaded_size = file->length;
    if (draft.function.lines_at)
        add_lines(&draft);
    add_symbol(&draft);
    *build_id = add_build_id(&draft);
    fill_header(&draft, add_section_table(&draft));
    text_free(&draft.section_names);
    text_free(&draft.name);
    return !context_failed(dump->context);
}
