// Compares the unwinder's rules with libdw's.
//
//     unwind_rules_probe FILE ORACLE_FILE ADDRESSES MEMORY_LIMIT [DEBUG_FILE]
//
// Prints each difference, then how many of about ADDRESSES addresses had a rule in libdw, then the
// warnings. ORACLE_FILE is what libdw reads: FILE itself, or its original if it was stripped.
#include "base/context.h"
#include "object/elf.h"
#include "object/unwind/unwinder.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct probe {
    struct unwinder *unwinder;
    struct unwind_table *table;
    Dwarf_CFI *oracles[2];
};

static bool same_expression(struct probe *probe, const struct rule *rule, struct recipe recipe,
                            const Dwarf_Op *operations, size_t count)
{
    struct cursor bytes = blocks_read(&probe->unwinder->reader.blocks,
                                      &probe->table->sources[rule->source].section.span,
                                      (u64)recipe.value, recipe.operand);
    for (size_t i = 0; i < count; i++) {
        // libdw adds these two itself.
        if (operations[i].atom == DW_OP_call_frame_cfa || operations[i].atom == DW_OP_stack_value)
            continue;
        struct cursor operation = cursor_ahead(bytes, operations[i].offset);
        if (cursor_u8(&operation) != operations[i].atom)
            return false;
    }
    return count > 0;
}

static bool same_cfa(struct probe *probe, const struct rule *rule, Dwarf_Frame *frame)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0)
        return false;
    if (rule->cfa.kind == RECIPE_EXPRESSION)
        return same_expression(probe, rule, rule->cfa, operations, count);
    return count == 1 && operations->atom == DW_OP_bregx &&
           operations->number == rule->cfa.operand && (s32)operations->number2 == rule->cfa.value;
}

static bool same_column(struct probe *probe, const struct rule *rule, Dwarf_Frame *frame, u8 column)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, column, room, &operations, &count) != 0)
        return false;
    const struct recipe *recipe = rule_recipe(rule, column);
    if (!recipe) // libdw fills in the convention that the stack pointer is the CFA
        return !count || column == probe->table->arch->sp;
    bool is_value = count && operations[count - 1].atom == DW_OP_stack_value;
    switch (recipe->kind) {
    case RECIPE_UNDEFINED:
        return !count;
    case RECIPE_REGISTER:
        return count ? operations->atom == DW_OP_regx && operations->number == recipe->operand
                     : recipe->operand == column;
    case RECIPE_AT_CFA:
    case RECIPE_CFA:
        return count && operations->atom == DW_OP_call_frame_cfa &&
               is_value == (recipe->kind == RECIPE_CFA) &&
               recipe->value == (count - is_value > 1 ? (s32)operations[1].number : 0);
    default:
        return is_value == (recipe->kind == RECIPE_EXPRESSION) &&
               same_expression(probe, rule, *recipe, operations, count);
    }
}

static bool same_rule(struct probe *probe, const struct rule *rule, Dwarf_Frame *frame)
{
    bool is_signal_frame;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);
    if (rule->kind == RULE_ENTRY) {
        Dwarf_Op room[3], *operations;
        size_t count;
        return dwarf_frame_register(frame, return_column, room, &operations, &count) == 0 &&
               !count && operations;
    }
    bool is_same = rule->kind == RULE_STEP && rule->return_column == return_column &&
                   rule->is_signal_frame == is_signal_frame && same_cfa(probe, rule, frame);
    for (u8 column = 0; is_same && column < COLUMN_COUNT; column++)
        is_same = same_column(probe, rule, frame, column);
    return is_same;
}

// Returns whether libdw has a rule.
static bool compare_at(struct probe *probe, u64 address, u64 offset)
{
    const struct rule *rule = unwinder_rule(probe->unwinder, probe->table, offset, false);
    Dwarf_Frame *frame = NULL;
    for (size_t i = 0; i < COUNT_OF(probe->oracles) && !frame; i++)
        if (probe->oracles[i] && dwarf_cfi_addrframe(probe->oracles[i], address, &frame) != 0)
            frame = NULL;
    bool has_rule = frame != NULL;
    bool is_from_table = rule->kind == RULE_DAMAGED ||
                         (rule->kind == RULE_STEP && !rule->needs_proof && !rule->is_signal_frame);
    if (has_rule ? !same_rule(probe, rule, frame) : is_from_table)
        printf("differs at %" PRIx64 "\n", address);
    free(frame);
    return has_rule;
}

static u64 compare_all(struct probe *probe, const struct elf *elf, u64 wanted)
{
    u64 compared = 0;
    for (u32 i = 0; i < elf->segment_count; i++) {
        const struct elf_segment *segment = &elf->segments[i];
        if (segment->type != PT_LOAD || !(segment->flags & PF_X))
            continue;
        for (u64 at = 0; at < segment->file_size; at += segment->file_size / wanted | 1)
            compared += compare_at(probe, segment->address + at, segment->offset + at);
    }
    return compared;
}

static struct elf *give_debug_file(void *elf)
{
    return elf;
}

static void print_warning(void *stream, const char *text)
{
    fprintf(stream, "warning: %s\n", text);
}

int main(int count, char **arguments)
{
    if (count < 5)
        return 2;
    struct context context;
    context_init(&context, &(struct context_options){
                               .jobs = 1, .memory_limit = strtoull(arguments[4], NULL, 0)});
    int error, descriptor = open(arguments[2], O_RDONLY);
    struct elf *code = elf_open(&context, arguments[1], &error);
    struct elf *debug = count > 5 ? elf_open(&context, arguments[5], &error) : NULL;
    elf_version(EV_CURRENT);
    Elf *original = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    Dwarf *dwarf = dwarf_begin_elf(original, DWARF_C_READ, NULL);
    struct probe probe = {
        unwinder_create(&context, 0),
        code ? unwind_table_create(&context, code, 1, give_debug_file, debug) : NULL,
        {dwarf_getcfi_elf(original), dwarf_getcfi(dwarf)},
    };
    if (probe.unwinder && probe.table)
        printf("compared %" PRIu64 "\n",
               compare_all(&probe, code, strtoull(arguments[3], NULL, 0)));
    context_each_warning(&context, print_warning, stdout);

    dwarf_cfi_end(probe.oracles[0]);
    dwarf_end(dwarf);
    elf_end(original);
    close(descriptor);
    unwinder_destroy(probe.unwinder);
    unwind_table_destroy(probe.table);
    elf_close(debug);
    elf_close(code);
    bool failed = context_failed(&context);
    context_deinit(&context);
    return failed;
}
