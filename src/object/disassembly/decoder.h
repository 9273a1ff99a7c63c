// What the parts of the disassembler share. Each decoder makes a listing of plain text, and what
// an instruction does is then read from that text, so it is found in one way for them all.
#pragma once

#include "base/vec.h"
#include "object/disassembly.h"

#include <elf.h>

struct listed {
    u32 offset;
    u32 text_at; // "MNEMONIC OPERANDS", with a NUL after it and targets as 0x numbers
};

struct listing {
    VEC(struct listed) instructions; // ascending
    struct text text;
    bool is_doubtful; // another decoder may do better
};

// Begins an instruction, whose text the caller then appends.
static inline bool listing_begin(struct listing *listing, u32 offset)
{
    text_add_char(&listing->text, 0);
    return vec_push(listing->text.context, &listing->instructions,
                    (struct listed){offset, (u32)listing->text.length});
}

static inline void listing_clear(struct listing *listing)
{
    listing->instructions.count = listing->text.length = 0;
    listing->is_doubtful = false;
}

static inline bool code_is_x86(const struct code *code)
{
    return code->machine == EM_X86_64 || code->machine == EM_386;
}

// Whether the `length` bytes are one of the words, which are separated by spaces.
bool is_among(const char *word, size_t length, const char *words);

struct capstone;

bool capstone_knows(const struct code *code, const char *style);
// Null if the library is not installed, or if the context failed.
struct capstone *capstone_load(struct context *context);
// Accepts null.
void capstone_unload(struct capstone *capstone);
// False if this build of the library lacks the architecture, or if the context failed.
bool capstone_list(struct capstone *capstone, const struct code *code, const char *style,
                   struct listing *listing);

// These append what capstone said in objdump's spelling. `name` is the mnemonic with no suffix.
void x86_respell_att(const char *mnemonic, const char *name, const char *operands,
                     struct text *text);
void x86_respell_intel(const char *mnemonic, const char *operands, struct text *text);

// Appends an ELF file that holds only the code.
void wrap_in_elf(const struct code *code, struct text *file);

// The programs that may know the machine, best first. Null after the last.
const char *objdump_candidate(u16 machine, unsigned number);
// False, with the reason appended to `problem`, if the program gave no listing.
bool objdump_list(const char *program, const struct code *code, const char *style,
                  struct listing *listing, struct text *problem);

// Fills in all but the offset and size. The result's text is kept in `buffer`.
void read_instruction(const struct code *code, const char *listed, struct instruction *instruction,
                      struct text *buffer);
