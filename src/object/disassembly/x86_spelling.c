// capstone writes `addq $8, (%rax, %rcx)` where objdump, and so perf, has `addq
// $0x8,(%rax,%rcx,1)`.
#include "object/disassembly/decoder.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define NAME_CHARACTERS LOWER_CASE "0123456789"

static bool is_general_register(const char *name, size_t length)
{
    return !starts_with(name + 1, "mm") && !starts_with(name, "mm") && !starts_with(name, "st") &&
           name[0] != 'k' && name[length] != ':';
}

// Whether a register among the operands gives the size, so that no suffix is needed.
static bool has_sizing_register(const char *name, const char *operands)
{
    if (starts_with(operands, "%cl,") &&
        is_among(name, strlen(name), "shl shr sal sar rol ror rcl rcr"))
        operands += strlen("%cl");
    for (const char *at = operands; *at; at++) {
        if (*at == '(')
            at += strcspn(at, ")") - 1;
        else if (*at == '%' && at[1] &&
                 is_general_register(at + 1, strspn(at + 1, NAME_CHARACTERS)))
            return true;
    }
    return false;
}

static bool has_needless_suffix(const char *mnemonic, const char *name, const char *operands)
{
    const char *space = strrchr(mnemonic, ' '), *word = space ? space + 1 : mnemonic;
    size_t length = strlen(name);
    if (!length || strlen(word) != length + 1 || !starts_with(word, name) ||
        !strchr("bwlq", word[length]))
        return false;
    return (word[length] != 'w' && is_among(name, length, "push pop call ret jmp leave")) ||
           has_sizing_register(name, operands);
}

// Copies a word, and returns its end. A decimal number becomes hexadecimal.
static const char *add_word(const char *word, struct text *text)
{
    size_t length = strspn(word, NAME_CHARACTERS);
    if (length == strspn(word, "0123456789"))
        text_format(text, "0x%" PRIx64, (u64)strtoull(word, NULL, 10));
    else
        text_append(text, word, length);
    return word + length;
}

// Copies "(BASE, INDEX, SCALE)", and returns its end.
static const char *add_memory_operand(const char *at, bool has_displacement, struct text *text)
{
    // These bases, or none, cannot be encoded without one.
    if (!has_displacement &&
        (at[1] == ',' || is_among(at + 1, strcspn(at + 1, ",)"), "%rbp %r13 %ebp %rip")))
        text_add(text, "0x0");
    unsigned commas = 0;
    for (; *at && *at != ')'; at++) {
        commas += *at == ',';
        if (*at != ' ')
            text_add_char(text, *at);
    }
    text_add(text, commas == 1 ? ",1" : "");
    return at;
}

// capstone 4 calls it movd even when it moves all of a 64-bit register.
static const char *true_mnemonic(const char *mnemonic, const char *operands)
{
    if (!same_text(mnemonic, "movd") || strpbrk(operands, "([:"))
        return mnemonic;
    const char *name = strchr(operands, 'r');
    return name && name[strspn(name, NAME_CHARACTERS) - 1] != 'd' ? "movq" : mnemonic;
}

void x86_respell_att(const char *mnemonic, const char *name, const char *operands,
                     struct text *text)
{
    mnemonic = true_mnemonic(mnemonic, operands);
    text_append(text, mnemonic, strlen(mnemonic) - has_needless_suffix(mnemonic, name, operands));
    text_add(text, *operands ? " " : "");
    for (const char *at = operands; *at;) {
        if (*at == '(')
            at = add_memory_operand(at, at > operands && isalnum((u8)at[-1]), text);
        else if (strchr(NAME_CHARACTERS, *at))
            at = add_word(at, text);
        else if (*at++ != ' ')
            text_add_char(text, at[-1]);
    }
}

void x86_respell_intel(const char *mnemonic, const char *operands, struct text *text)
{
    text_add(text, true_mnemonic(mnemonic, operands));
    text_add(text, *operands ? " " : "");
    for (const char *at = operands; *at;) {
        const char *end = at + strspn(at, LOWER_CASE);
        if (end > at && starts_with(end, " ptr ")) {
            for (end += strlen(" ptr "); at < end; at++)
                text_add_char(text, (char)toupper((u8)*at));
        } else if (strchr(NAME_CHARACTERS, *at) && (at == operands || !strchr("*(", at[-1]))) {
            at = add_word(at, text);
        } else if (*at++ != ' ') {
            text_add_char(text, at[-1]);
        }
    }
}
