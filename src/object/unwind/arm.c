// 32-bit Arm. Samples do not say whether code is ARM or Thumb, so patterns match either.
#include "object/unwind/arch.h"

#include <elf.h>

#define PLT_HEADER_SIZE 16 // of its instructions
#define SIGRETURN 119
#define RT_SIGRETURN 173

static bool follows_call(const struct code_view *code)
{
    u32 word = code_u32(code_back(code, 4));
    return (word & 0x0f000000) == 0x0b000000 || (word & 0xfe000000) == 0xfa000000 || // bl, blx
           (word & 0x0ffffff0) == 0x012fff30 ||                                      // blx register
           (word & 0xc000f800) == 0xc000f000 || // Thumb bl, blx
           (word & 0xff870000) == 0x47800000;   // Thumb blx register
}

static bool makes_system_call(const u8 *bytes, u8 number)
{
    u32 first = code_u32(bytes);
    return (first == (0xe3a07000 | number) && bytes[7] == 0xef) ||                   // mov r7; svc
           first == (0xdf002700 | number) ||                                         // Thumb movs
           (first == (0x0700f04fu | number << 16) && code_u16(bytes + 4) == 0xdf00); // Thumb mov.w
}

static bool signal_rule(const struct code_view *code, struct rule *rule)
{
    bool has_information = makes_system_call(code->after, RT_SIGRETURN);
    if (!has_information && !makes_system_call(code->after, SIGRETURN))
        return false;
    arch_signal_rule(&arch_arm, (has_information ? 128 : 0) + 32, NULL, 16, rule);
    return true;
}

static bool plt_rule(const struct arch *arch, const struct code_view *code, u64 offset,
                     bool has_header, struct rule *rule)
{
    (void)code;
    bool has_pushed_link = has_header && offset && offset < PLT_HEADER_SIZE;
    arch_frameless_rule(arch, has_pushed_link ? 4 : 0, rule);
    if (has_pushed_link)
        rule_add_saved(rule, arch->link, -4);
    return true;
}

// The frame is empty just before the link register is pushed, and at a return through it.
static bool instruction_rule(const struct arch *arch, const struct code_view *code,
                             struct rule *rule)
{
    u32 word = code_u32(code->after);
    bool is_empty = (word & 0xffff4000) == 0xe92d4000 || word == 0xe52de004 || word == 0xe12fff1e;
    // As the low half of an unconditional ARM instruction, Thumb's patterns mean something else.
    if (word >> 28 != 0xe)
        is_empty =
            (word & 0xff00) == 0xb500 || (word & 0x4000ffff) == 0x4000e92d || (u16)word == 0x4770;
    if (is_empty)
        arch_frameless_rule(arch, 0, rule);
    return is_empty;
}

const struct arch arch_arm = {
    .machine = EM_ARM,
    .word_size = 4,
    .sp = 13,
    .fp = 11,
    .pc = 15,
    .link = 14,
    .preserved = 0x0ff0,
    // An AArch64 kernel also gives the last three under its own numbers.
    .sampled = {{0, 0, 16}, {30, 14, 1}, {31, 13, 1}, {32, 15, 1}},
    .mode_bits = 1,
    .follows_call = follows_call,
    .signal_rule = signal_rule,
    .plt_rule = plt_rule,
    .instruction_rule = instruction_rule,
};
