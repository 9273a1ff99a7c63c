#include "output/export/protobuf.h"

#include "output/export/varint.h"

#define WIRE_BYTES 2

void protobuf_add_number(struct text *message, u32 field, u64 number)
{
    if (!number)
        return;
    text_add_varint(message, field << 3);
    text_add_varint(message, number);
}

void protobuf_add_part(struct text *message, u32 field, struct text *part)
{
    text_add_varint(message, field << 3 | WIRE_BYTES);
    text_add_varint(message, part->length);
    text_append(message, part->bytes, part->length);
    part->length = 0;
}
