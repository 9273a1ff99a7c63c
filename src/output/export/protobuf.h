// Writes a protocol buffer.
#pragma once

#include "base/text.h"

// These append a field to a message. A number that is 0 is left out, which means the same.
void protobuf_add_number(struct text *message, u32 field, u64 number);
// `part` is a message or packed numbers. It is emptied.
void protobuf_add_part(struct text *message, u32 field, struct text *part);
