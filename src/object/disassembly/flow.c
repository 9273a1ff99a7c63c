// Reads from an instruction's text whether it jumps, calls or returns, and what it refers to.
#include "object/disassembly/decoder.h"

#include <stdlib.h>

#define MNEMONIC_WIDTH 6
#define HEX_DIGITS "0123456789abcdef"
#define X86_PREFIXES                                                                               \
    "lock rep repz repe repnz repne bnd notrack data16 addr32 cs ds es fs gs ss rex rex.W "        \
    "xacquire xrelease"
#define ARM_CONDITIONS "eq ne cs hs cc lo mi pl vs vc hi ls ge lt gt le al"

struct parts {
    const char *mnemonic; // after any prefixes
    size_t length;
    const char *operands;
    const char *number; // the last operand, if it is a bare number
    u64 value;
};

bool is_among(const char *word, size_t length, const char *words)
{
    for (size_t size; *words; words += size + (words[size] == ' '))
        if ((size = strcspn(words, " ")) == length && memcmp(words, word, length) == 0)
            return true;
    return false;
}

static bool is_one_of(const struct parts *parts, const char *mnemonics)
{
    return is_among(parts->mnemonic, parts->length, mnemonics);
}

static struct parts split(const struct code *code, const char *text)
{
    struct parts parts = {text, strcspn(text, " ")};
    while (code_is_x86(code) && parts.mnemonic[parts.length] && is_one_of(&parts, X86_PREFIXES)) {
        parts.mnemonic += parts.length + 1;
        parts.length = strcspn(parts.mnemonic, " ");
    }
    parts.operands = parts.mnemonic + parts.length + (parts.mnemonic[parts.length] == ' ');
    const char *comma = strrchr(parts.operands, ',');
    const char *last = comma ? comma + 1 + (comma[1] == ' ') : parts.operands;
    const char *digits = last + (*last == '#');
    char *end;
    if (starts_with(digits, "0x") || (*last == '#' && *digits >= '0' && *digits <= '9')) {
        parts.value = strtoull(digits, &end, 0);
        parts.number = *end ? NULL : last;
    }
    return parts;
}

static enum flow x86_flow(const struct parts *parts)
{
    if (*parts->mnemonic == 'j' || starts_with(parts->mnemonic, "loop") ||
        is_one_of(parts, "xbegin"))
        return FLOW_JUMP;
    if (starts_with(parts->mnemonic, "call"))
        return FLOW_CALL;
    return is_one_of(parts, "ret retq retl iret iretq sysret sysretq") ? FLOW_RETURN : FLOW_ONWARD;
}

static enum flow aarch64_flow(const struct parts *parts)
{
    if (starts_with(parts->mnemonic, "b.") || starts_with(parts->mnemonic, "bc.") ||
        is_one_of(parts, "b cbz cbnz tbz tbnz br braa brab braaz brabz"))
        return FLOW_JUMP;
    if (is_one_of(parts, "bl blr blraa blrab blraaz blrabz"))
        return FLOW_CALL;
    return is_one_of(parts, "ret retaa retab eret") ? FLOW_RETURN : FLOW_ONWARD;
}

// Whether it is `stem`, with or without a condition and a width.
static bool is_arm(const struct parts *parts, const char *stem)
{
    size_t length = strcspn(parts->mnemonic, ". "), size = strlen(stem);
    return starts_with(parts->mnemonic, stem) &&
           (length == size || is_among(parts->mnemonic + size, length - size, ARM_CONDITIONS));
}

static enum flow arm_flow(const struct parts *parts)
{
    if (is_arm(parts, "bx"))
        return same_text(parts->operands, "lr") ? FLOW_RETURN : FLOW_JUMP;
    if (is_arm(parts, "b") || is_one_of(parts, "cbz cbnz tbb tbh"))
        return FLOW_JUMP;
    if (is_arm(parts, "bl") || is_arm(parts, "blx"))
        return FLOW_CALL;
    bool loads = starts_with(parts->mnemonic, "pop") || starts_with(parts->mnemonic, "ldm");
    return (loads && ends_with(parts->operands, "pc}")) ||
                   same_text(parts->operands, "pc, [sp], #4")
               ? FLOW_RETURN
               : FLOW_ONWARD;
}

// RISC-V, PowerPC, s390, MIPS and LoongArch.
static enum flow other_flow(const struct code *code, const struct parts *parts)
{
    if (is_one_of(parts, "ret blr") || same_text(parts->mnemonic, "br %r14") ||
        same_text(parts->mnemonic, "jr ra"))
        return FLOW_RETURN;
    if (is_one_of(parts, "jal jalr bl bctrl bal brasl basr call"))
        return FLOW_CALL;
    bool leads_within = parts->number && parts->value - code->address < code->size;
    return is_one_of(parts, "j jr jg b br bctr") || (leads_within && strchr("bj", *parts->mnemonic))
               ? FLOW_JUMP
               : FLOW_ONWARD;
}

static enum flow flow_of(const struct code *code, const struct parts *parts)
{
    return code_is_x86(code)             ? x86_flow(parts)
           : code->machine == EM_AARCH64 ? aarch64_flow(parts)
           : code->machine == EM_ARM     ? arm_flow(parts)
                                         : other_flow(code, parts);
}

// Finds the displacement in "-0x10(%rip)" or "[rip+0x10]".
static bool find_displacement(const char *operands, u64 *displacement)
{
    const char *at = strstr(operands, "[rip");
    if (at) {
        at += strlen("[rip");
    } else if ((at = strstr(operands, "(%rip)"))) {
        while (at > operands && strchr(HEX_DIGITS "x-", at[-1]))
            at--;
    } else {
        return false;
    }
    *displacement = strtoull(at, NULL, 0);
    return true;
}

void read_instruction(const struct code *code, const char *listed, struct instruction *instruction,
                      struct text *buffer)
{
    struct parts parts = split(code, listed);
    const char *end = parts.operands + strlen(parts.operands);
    instruction->flow = flow_of(code, &parts);
    u64 displacement;
    if (parts.number && (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL)) {
        instruction->reference = REFERENCE_TARGET;
        instruction->referred = parts.value;
        end = parts.number;
    } else if (code->machine == EM_X86_64 && find_displacement(parts.operands, &displacement)) {
        instruction->reference = REFERENCE_DATA;
        instruction->referred =
            code->address + instruction->offset + instruction->size + displacement;
    }
    buffer->length = 0;
    text_append(buffer, listed, (size_t)(parts.mnemonic - listed) + parts.length);
    if (*parts.operands)
        text_repeat(buffer, ' ', 1 + MAX(MNEMONIC_WIDTH - (s64)buffer->length, 0));
    text_append(buffer, parts.operands, (size_t)(end - parts.operands));
    instruction->text = text_string(buffer);
}
