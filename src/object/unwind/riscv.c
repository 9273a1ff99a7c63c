#include "object/unwind/arch.h"

#include <elf.h>

static bool follows_call(const struct code_view *code)
{
    u32 word = code_u32(code_back(code, 4));
    return (word & 0xfff) == 0x0ef || (word & 0x7fff) == 0x00e7 || // jal ra, jalr ra
           (word >> 16 & 0xf07f) == 0x9002;                        // c.jalr
}

static bool signal_rule(const struct code_view *code, struct rule *rule)
{
    // li a7, rt_sigreturn; ecall
    if (code_u32(code->after) != 0x08b00893 || code_u32(code->after + 4) != 0x00000073)
        return false;
    // The program counter is saved in the place of the zero register.
    arch_signal_rule(&arch_riscv64, 128 + 176, NULL, 32, rule);
    rule->recipes[0].column = arch_riscv64.pc;
    return true;
}

// Neither the header nor the stubs touch the stack or the link register.
static bool plt_rule(const struct arch *arch, const struct code_view *code, u64 offset,
                     bool has_header, struct rule *rule)
{
    (void)code, (void)offset, (void)has_header;
    arch_frameless_rule(arch, 0, rule);
    return true;
}

static bool instruction_rule(const struct arch *arch, const struct code_view *code,
                             struct rule *rule)
{
    bool is_return = code_u16(code->after) == 0x8082 || code_u32(code->after) == 0x00008067;
    if (is_return)
        arch_frameless_rule(arch, 0, rule);
    return is_return;
}

const struct arch arch_riscv64 = {
    .machine = EM_RISCV,
    .word_size = 8,
    .sp = 2,
    .fp = 8,
    .pc = 32, // DWARF has no number for it
    .link = 1,
    .preserved = 0x0ffc0318, // gp, tp and s0 to s11
    .sampled = {{0, 32, 1}, {1, 1, 31}},
    .frame_record = -16,
    .record_ends_frame = true,
    .follows_call = follows_call,
    .signal_rule = signal_rule,
    .plt_rule = plt_rule,
    .instruction_rule = instruction_rule,
};
