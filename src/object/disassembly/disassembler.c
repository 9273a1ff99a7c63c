#include "base/context.h"
#include "object/disassembly/decoder.h"

struct disassembler {
    struct context *context;
    struct disassembler_options options;
    bool has_sought_capstone;
    struct capstone *capstone;
    // The candidates before this one have failed for that machine.
    u16 machine;
    unsigned candidate;
};

struct disassembler *disassembler_create(struct context *context,
                                         const struct disassembler_options *options)
{
    struct disassembler *disassembler = mem_alloc(context, sizeof *disassembler);
    if (disassembler)
        *disassembler = (struct disassembler){context, *options};
    return disassembler;
}

void disassembler_destroy(struct disassembler *disassembler)
{
    if (!disassembler)
        return;
    capstone_unload(disassembler->capstone);
    mem_free(disassembler->context, disassembler);
}

static bool try_capstone(struct disassembler *disassembler, const struct code *code,
                         struct listing *listing)
{
    if (disassembler->options.objdump || !capstone_knows(code, disassembler->options.style))
        return false;
    if (!disassembler->has_sought_capstone)
        disassembler->capstone = capstone_load(disassembler->context);
    disassembler->has_sought_capstone = true;
    return disassembler->capstone &&
           capstone_list(disassembler->capstone, code, disassembler->options.style, listing);
}

static bool try_objdump(struct disassembler *disassembler, const struct code *code,
                        struct listing *listing, struct text *problem)
{
    const struct disassembler_options *options = &disassembler->options;
    if (options->objdump)
        return objdump_list(options->objdump, code, options->style, listing, problem);
    if (disassembler->machine != code->machine)
        disassembler->candidate = 0;
    disassembler->machine = code->machine;
    SCOPED_TEXT ignored = text_empty(disassembler->context);
    for (const char *program; !context_failed(disassembler->context) &&
                              (program = objdump_candidate(code->machine, disassembler->candidate));
         disassembler->candidate++)
        if (objdump_list(program, code, options->style, listing, &ignored))
            return true;
    text_format(problem,
                "no %s here can decode its instructions%s%s; install %s, or give --objdump",
                capstone_knows(code, options->style) ? "libcapstone or objdump" : "objdump",
                options->style ? " with -M " : "", options->style ? options->style : "",
                objdump_candidate(code->machine, 0));
    return false;
}

static void visit_listing(struct listing *listing, const struct code *code,
                          instruction_visitor *visit, void *argument)
{
    struct context *context = listing->text.context;
    const char *texts = text_string(&listing->text);
    SCOPED_TEXT buffer = text_empty(context);
    vec_for_each (listed, &listing->instructions) {
        u32 end = listed == vec_last(&listing->instructions) ? code->size : listed[1].offset;
        struct instruction instruction = {listed->offset, end - listed->offset};
        if (!context_failed(context))
            read_instruction(code, texts + listed->text_at, &instruction, &buffer);
        if (context_failed(context))
            return;
        visit(argument, &instruction);
    }
}

bool disassemble(struct disassembler *disassembler, const struct code *code,
                 instruction_visitor *visit, void *argument, struct text *problem)
{
    struct context *context = disassembler->context;
    struct listing first = {.text = text_empty(context)}, second = first;
    struct listing *chosen = try_capstone(disassembler, code, &first) ? &first : NULL;
    if ((!chosen || first.is_doubtful) && !context_failed(context) &&
        try_objdump(disassembler, code, &second, problem))
        chosen = &second;
    if (chosen && chosen->is_doubtful)
        context_warn(context,
                     "capstone does not know some of the instructions, so they may be shown "
                     "wrongly or as data; install %s",
                     objdump_candidate(code->machine, 0));
    if (chosen) {
        problem->length = 0;
        visit_listing(chosen, code, visit, argument);
    }
    vec_free(context, &first.instructions);
    vec_free(context, &second.instructions);
    text_free(&first.text);
    text_free(&second.text);
    return chosen && !context_failed(context);
}

// The bytes after the instruction may not be code, so it is decoded again without them.
bool disassemble_first(struct disassembler *disassembler, const struct code *code,
                       instruction_visitor *visit, void *argument)
{
    struct listing listing = {.text = text_empty(disassembler->context)};
    struct code first = *code;
    bool is_known = try_capstone(disassembler, code, &listing) && listing.instructions.count;
    if (is_known && listing.instructions.count > 1) {
        first.size = listing.instructions.items[1].offset;
        listing_clear(&listing);
        is_known = try_capstone(disassembler, &first, &listing);
    }
    is_known = is_known && !listing.is_doubtful;
    if (is_known)
        visit_listing(&listing, &first, visit, argument);
    vec_free(disassembler->context, &listing.instructions);
    text_free(&listing.text);
    return is_known && !context_failed(disassembler->context);
}
