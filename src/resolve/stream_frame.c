// What can be asked of a frame from sample_stream.h.
#include "resolve/sample_stream.h"

struct stream_source stream_frame_source(const struct stream_frame *frame)
{
    const struct name *source = frame->source;
    const char *colon = source ? memrchr(source->text, ':', source->length) : NULL;
    if (!colon)
        return (struct stream_source){.file = {"", 0}};
    u32 line = 0;
    for (const char *digit = colon + 1; digit < source->text + source->length; digit++)
        line = 10 * line + (u32)(*digit - '0');
    return (struct stream_source){{source->text, (size_t)(colon - source->text)}, line};
}

struct symbol_facts stream_frame_symbol_facts(const struct stream_frame *frame)
{
    const struct binary *binary = frame->place->binary;
    if (binary->identity.kind == BINARY_KERNEL_SYMBOL)
        return (struct symbol_facts){.binding = BINDING_GLOBAL};
    struct symbol_facts facts = name_symbol_facts(frame->symbol);
    return facts.size ? facts
                      : symbols_describe(binary->image->symbols, name_symbol_number(frame->symbol));
}
