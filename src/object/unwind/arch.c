#include "object/unwind/arch.h"

#include <elf.h>

const struct arch *arch_of(u16 machine, bool is_32_bit)
{
    switch (machine) {
    case EM_X86_64:
        return is_32_bit ? &arch_i386 : &arch_x86_64;
    case EM_386:
        return &arch_i386;
    case EM_AARCH64:
        return is_32_bit ? &arch_arm : &arch_aarch64;
    case EM_ARM:
        return &arch_arm;
    case EM_RISCV:
        return is_32_bit ? NULL : &arch_riscv64;
    default:
        return NULL;
    }
}

void arch_signal_rule(const struct arch *arch, s32 offset, const u8 *columns, u8 count,
                      struct rule *rule)
{
    rule_begin(rule, arch->sp, offset, arch->pc);
    rule->is_signal_frame = true;
    for (u8 i = 0; i < count; i++)
        rule_add_saved(rule, columns ? columns[i] : i, i * arch->word_size);
}

void arch_frameless_rule(const struct arch *arch, s32 pushed, struct rule *rule)
{
    if (arch->link == NO_COLUMN) {
        rule_begin(rule, arch->sp, pushed + arch->word_size, arch->pc);
        rule_add_saved(rule, arch->pc, -arch->word_size);
    } else {
        rule_begin(rule, arch->sp, pushed, arch->link);
    }
    rule->needs_proof = true;
}
