#include "object/unwind/go.h"

#include "object/elf.h"

// How far before a call the runtime's assembly sets the stack pointer.
#define SWITCH_DISTANCE 48

bool go_is_runtime_in(const struct elf *elf)
{
    return elf_section_named(elf, ".note.go.buildid") || elf_section_named(elf, ".go.buildinfo");
}

// Each goroutine starts with a return address one instruction into goexit: nop, call, nop.
static bool is_in_goexit(const struct arch *arch, const struct code_view *code, u64 depth)
{
    if (depth)
        return depth <= 4 && !arch->follows_call(code);
    return arch->link == NO_COLUMN && *code_back(code, 1) == 0x90 && code->after[0] == 0xe8 &&
           code->after[5] == 0x90 && !arch->follows_call(code);
}

// Looks for x86-64's moves into the stack pointer, as in systemstack, mcall and morestack.
static bool switches_stack(struct cursor code)
{
    for (u32 last = 0; cursor_left(&code);) {
        last = last << 8 | cursor_u8(&code);
        if ((last & 0xfbffc7) == 0x4889c4 || (last & 0xfefff8) == 0x488b60)
            return true;
    }
    return false;
}

void go_correct_rule(const struct unwind_table *table, struct blocks *blocks, u64 offset, u64 depth,
                     struct rule *rule)
{
    struct code_view code = table_code_at(table, blocks, offset);
    u64 distance = MIN(depth, SWITCH_DISTANCE);
    if (is_in_goexit(table->arch, &code, depth))
        *rule = (struct rule){.kind = RULE_ENTRY};
    else if (table->arch == &arch_x86_64 && rule_is_based_on(rule, table->arch->sp) &&
             switches_stack(blocks_read(blocks, &table->file, offset - distance, distance)))
        *rule = (struct rule){.kind = RULE_OTHER_STACK};
}
