// Machine code as text, spelt as objdump spells it. capstone does the work in this process, and
// objdump what capstone cannot. A disassembler belongs to one thread.
#pragma once

#include "base/text.h"

struct disassembler;

// Each may be null. The strings must outlive the disassembler.
struct disassembler_options {
    const char *style;   // as objdump's -M
    const char *objdump; // a program to use for everything
};

// Arm code changes between these, and AArch64 code between the first and the last.
enum code_mode {
    CODE_USUAL,
    CODE_THUMB,
    CODE_DATA,
};

struct code_stretch {
    u32 offset; // it lasts until the next one's
    enum code_mode mode;
};

struct code {
    const u8 *bytes;
    u32 size;
    u64 address;
    u16 machine; // these are as in an ELF header
    u32 flags;
    bool is_64_bit, is_big_endian;
    const struct code_stretch *stretches; // ascending; code before the first is CODE_USUAL
    size_t stretch_count;
};

enum flow {
    FLOW_ONWARD,
    FLOW_JUMP, // conditional or not
    FLOW_CALL,
    FLOW_RETURN,
};

// An address that an instruction's text gives or implies.
enum reference {
    REFERENCE_NONE,
    REFERENCE_TARGET, // of a jump or call
    REFERENCE_DATA,   // of a jump or call too, if that is where it reads its target
};

struct instruction {
    u32 offset, size;
    const char *text; // printable; a target, which would come last, is left out
    enum flow flow;
    enum reference reference;
    u64 referred;
};

// The instruction lives only during the call.
typedef void instruction_visitor(void *argument, const struct instruction *instruction);

// Loads nothing yet. Null if the context failed.
struct disassembler *disassembler_create(struct context *context,
                                         const struct disassembler_options *options);
// Accepts null.
void disassembler_destroy(struct disassembler *disassembler);

// Visits instructions in order. Bytes that nothing can decode are shown as data. False if the
// context failed, or with the reason in `problem` if there is no decoder for this code.
MUST_CHECK bool disassemble(struct disassembler *disassembler, const struct code *code,
                            instruction_visitor *visit, void *argument, struct text *problem);

// Visits only the first instruction, and never runs a program. False if capstone is missing or does
// not know it, or if the context failed.
bool disassemble_first(struct disassembler *disassembler, const struct code *code,
                       instruction_visitor *visit, void *argument);
