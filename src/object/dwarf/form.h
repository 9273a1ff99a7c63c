// The forms in which attribute values are encoded.
#pragma once

#include "object/dwarf/constants.h"
#include "object/dwarf/stream.h"

// What the sizes of forms depend on.
struct encoding {
    u8 version, offset_size, address_size;
};

// A value as it is stored: an index or an offset has not been followed. For a string that is stored
// in place, the number is its offset.
struct value {
    u64 number;
    u32 form; // 0 for an attribute that is absent
};

#define SIZE_VARIES 0xff

// In bytes; SIZE_VARIES also for a form that is unknown.
u8 dwarf_form_size(struct encoding encoding, u32 form);

// Reads a value of a form whose size varies. An unknown form fails the stream.
struct value dwarf_form_read_varying(struct dwarf_stream *stream, struct encoding encoding,
                                     u32 form);

// `size` is the form's. Blocks and 16-byte constants are passed over, and read as 0.
static ALWAYS_INLINE struct value form_read(struct dwarf_stream *stream, struct encoding encoding,
                                            u32 form, u8 size)
{
    switch (size) {
    case 1:
        return (struct value){stream_u8(stream), form};
    case 2:
        return (struct value){stream_u16(stream), form};
    case 4:
        return (struct value){stream_u32(stream), form};
    case 16:
        stream_skip(stream, 16);
        return (struct value){0, form};
    case SIZE_VARIES:
        return dwarf_form_read_varying(stream, encoding, form);
    default:
        return (struct value){dwarf_stream_number(stream, size), form};
    }
}

static inline bool form_is_address_index(u32 form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static inline bool form_is_string_index(u32 form)
{
    return form == DW_FORM_strx || form == DW_FORM_GNU_str_index ||
           (form >= DW_FORM_strx1 && form <= DW_FORM_strx4);
}
