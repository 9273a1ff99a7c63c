#include "object/unwind/generated.h"

void generated_compile(const struct unwind_table *table, struct cfi_reader *reader, u64 offset,
                       bool is_return_address, struct rule *rule)
{
    *rule = (struct rule){.kind = RULE_MISSING};
    offset -= is_return_address;
    struct generated_function function;
    if (!table->generated.find(table->generated.argument, offset, &function))
        return;
    // The whole file serves as the section, so that what is cached by offset stays unique.
    struct cfi_section section = table->sources[SOURCE_EH_FRAME].section;
    u64 at = function.frames.offset - section.span.region.offset, end = at + function.frames.size;
    section.span.address = function.frames_offset - at;
    for (enum cfi_entry entry = CFI_OTHER; at < end && (entry == CFI_OTHER || entry == CFI_FDE);) {
        struct fde fde;
        entry = cfi_read_entry(reader, &section, &at, &fde);
        if (entry == CFI_FDE && offset - fde.start < fde.size) {
            cfi_compile(reader, &section, &fde, offset, rule);
            rule->source = SOURCE_EH_FRAME;
            break;
        }
    }
    if (rule->kind == RULE_DAMAGED)
        table_warn_of_damage(table);
}

struct code_view generated_code_at(const struct unwind_table *table, u64 offset)
{
    struct code_view code = {0};
    struct generated_function function;
    if (!table->generated.find(table->generated.argument, offset - 1, &function))
        return code;
    u64 within = offset - function.offset, before = MIN(within, sizeof code.before);
    size_t missing = sizeof code.before - before;
    struct region bytes = region_slice(function.code, within - before, sizeof code - missing);
    return region_read(bytes, (u8 *)&code + missing, bytes.size, 0) ? code : (struct code_view){0};
}
