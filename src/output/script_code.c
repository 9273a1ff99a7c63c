#include "output/script_code.h"

#include "analysis/annotation.h"
#include "analysis/annotation/source_files.h"
#include "base/context.h"
#include "base/hash.h"
#include "object/disassembly.h"
#include "resolve/naming.h"

#include <elf.h>
#include <inttypes.h>

#define LONGEST_INSTRUCTION 15
#define RECENT_IPS 256
#define RECENT_THREADS 1024
// Source files are closed this often, so that few stay open or indexed.
#define LOOKUPS_BETWEEN_CLOSINGS 64

// What was found at an ip that is likely to be hit again.
struct known_ip {
    u32 binary; // its serial
    u64 offset, address;
    bool has_sought_instruction, has_sought_source;
    u8 size, bytes[LONGEST_INSTRUCTION];
    bool has_target;
    u64 target;
    struct text instruction, source;
    u64 line_hash;
};

struct script_code {
    struct context *context;
    struct locator *locator;
    struct disassembler *disassembler;
    struct annotation_options source_options;
    struct source_files source_files;
    unsigned source_lookups;
    struct known_ip recent[RECENT_IPS], *in_hand;
    u64 last_lines[RECENT_THREADS]; // by tid; a thread that loses its slot repeats a line
};

struct script_code *script_code_create(struct context *context, struct locator *locator,
                                       const char *symfs)
{
    struct script_code *code = mem_alloc(context, sizeof *code);
    if (!code)
        return NULL;
    code->context = context;
    code->locator = locator;
    code->source_options.symfs = symfs;
    code->source_files = (struct source_files){context, &code->source_options};
    for (size_t i = 0; i < RECENT_IPS; i++)
        code->recent[i].instruction = code->recent[i].source = text_empty(context);
    if ((code->disassembler = disassembler_create(context, &(struct disassembler_options){0})))
        return code;
    script_code_destroy(code);
    return NULL;
}

void script_code_destroy(struct script_code *code)
{
    if (!code)
        return;
    for (size_t i = 0; i < RECENT_IPS; i++) {
        text_free(&code->recent[i].instruction);
        text_free(&code->recent[i].source);
    }
    source_files_free(&code->source_files);
    disassembler_destroy(code->disassembler);
    mem_free(code->context, code);
}

static struct known_ip *recall(struct script_code *code, const struct frame *ip)
{
    u32 binary = ip->binary ? ip->binary->serial : 0;
    struct known_ip *known = code->in_hand =
        &code->recent[hash_pair(ip->offset, binary) % RECENT_IPS];
    if (known->binary != binary || known->offset != ip->offset || known->address != ip->address) {
        *known = (struct known_ip){binary, ip->offset, ip->address,
                                   .instruction = known->instruction, .source = known->source};
        known->instruction.length = known->source.length = 0;
    }
    return known;
}

static void keep_instruction(void *argument, const struct instruction *instruction)
{
    struct known_ip *known = argument;
    known->size = (u8)instruction->size;
    known->has_target = instruction->reference == REFERENCE_TARGET;
    known->target = instruction->referred;
    text_add(&known->instruction, instruction->text);
}

// The recording does not say whether Arm code is Thumb, and a module's file is not yet linked.
static void find_instruction(struct script_code *code, const struct frame *ip,
                             struct known_ip *known)
{
    const struct image *image = ip->binary ? locator_image(code->locator, ip->binary) : NULL;
    const struct elf *elf = image ? image->files.code : NULL;
    u64 offset = ip->offset;
    if (!elf || elf->type == ET_REL ||
        (image->has_absolute_addresses &&
         !elf_address_to_offset(elf, offset + image->bias, &offset)))
        return;
    struct region bytes = region_slice(elf->bytes, offset, LONGEST_INSTRUCTION);
    struct code found = {.bytes = known->bytes,
                         .size = (u32)bytes.size,
                         .address = ip->address,
                         .machine = elf->machine,
                         .flags = elf->flags,
                         .is_64_bit = elf->is_64_bit,
                         .is_big_endian = elf->swap != HOST_IS_BIG_ENDIAN};
    if (bytes.size && region_read(bytes, known->bytes, found.size, 0) &&
        (elf->machine == EM_ARM ||
         !disassemble_first(code->disassembler, &found, keep_instruction, known)))
        context_warn(
            code->context,
            "some instructions of %s are not shown: libcapstone is missing, or cannot decode them",
            ip->binary->shown_path);
}

void script_code_append_instruction(struct script_code *code, field_set fields,
                                    const struct frame *ip, struct text *text)
{
    struct known_ip *known = recall(code, ip);
    if (!known->has_sought_instruction)
        find_instruction(code, ip, known);
    known->has_sought_instruction = true;
    if (fields & FIELD(INSNLEN))
        text_format(text, " ilen: %u", known->size);
    for (u8 i = 0; fields & FIELD(INSN) && i < known->size; i++)
        text_format(text, "%s %02x", i ? "" : " insn:", known->bytes[i]);
    if (!(fields & FIELD(DISASM)) || !known->size)
        return;
    text_format(text, "\t\t%s", text_string(&known->instruction));
    if (known->has_target)
        text_format(text, "%s0x%" PRIx64,
                    ends_with(text_string(&known->instruction), " ") ? "" : " ", known->target);
}

static void keep_source(void *argument, size_t index, const struct source_frame *frames,
                        size_t count)
{
    (void)index;
    (void)count;
    struct script_code *code = argument;
    struct known_ip *known = code->in_hand;
    u32 file = frames->path ? source_files_find(&code->source_files, frames->path) : NO_ID;
    if (file == NO_ID)
        return;
    text_format(&known->source, "|%-8u ", frames->line);
    if (source_files_append_line(&code->source_files, file, frames->line, &known->source))
        text_add_char(&known->source, '\n');
    else
        known->source.length = 0;
    known->line_hash = hash_bytes(frames->path, strlen(frames->path), frames->line);
}

static void find_source(struct script_code *code, const struct frame *ip)
{
    struct image *image = ip->binary ? locator_image(code->locator, ip->binary) : NULL;
    struct frame_query query = frame_query_for(ip, 0);
    if (image && queries_find_sources(image, &query, 1, DEBUG_LINES, keep_source, code) &&
        ++code->source_lookups % LOOKUPS_BETWEEN_CLOSINGS == 0)
        source_files_close(&code->source_files);
}

void script_code_append_source(struct script_code *code, s32 tid, const struct frame *ip,
                               struct text *text)
{
    struct known_ip *known = recall(code, ip);
    if (!known->has_sought_source)
        find_source(code, ip);
    known->has_sought_source = true;
    u64 *last = &code->last_lines[(u32)tid % RECENT_THREADS], line = known->line_hash + (u32)tid;
    if (!known->source.length || *last == line)
        return;
    *last = line;
    text_append(text, known->source.bytes, known->source.length);
}
