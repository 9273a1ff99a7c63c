#include "object/dwarf/names.h"

#include "base/input_limits.h"

#include "object/dwarf/related.h"

u64 dwarf_reference(const struct unit *unit, struct value value)
{
    switch (value.form) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        return (unit->offset + value.number) & ~IN_SUPPLEMENT;
    case DW_FORM_ref_addr:
        return value.number & ~IN_SUPPLEMENT;
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        return value.number | IN_SUPPLEMENT;
    default:
        return NO_REFERENCE;
    }
}

static const struct unit *unit_referred_to(struct dwarf_reader *reader, const struct unit *from,
                                           u64 reference)
{
    if (reference & IN_SUPPLEMENT) {
        struct dwarf_file *file = dwarf_supplement(reader);
        return file ? dwarf_unit_holding(reader, file, reference & ~IN_SUPPLEMENT) : NULL;
    }
    if (reference >= from->root && reference < from->end)
        return from;
    // Another split unit cannot be read without its skeleton.
    if (!from->skeleton)
        return dwarf_unit_holding(reader, unit_file(from), reference);
    dwarf_file_damaged(unit_file(from));
    return NULL;
}

static bool read_function_entry(struct dwarf_reader *reader, const struct unit *unit, u64 offset,
                                struct entry *entry)
{
    struct cached *slot;
    const struct abbrevs *abbrevs = dwarf_abbrevs_pin(reader, unit->abbrevs, &slot);
    if (!abbrevs)
        return false;
    struct dwarf_stream *stream = dwarf_read_at(reader, unit_file(unit), STREAM_ENTRY, offset);
    stream_start(stream, offset, unit->end);
    const struct abbrev *abbrev = abbrevs_find(abbrevs, stream_uleb(stream));
    bool is_function =
        abbrev && (abbrev->tag == DW_TAG_subprogram || abbrev->tag == DW_TAG_inlined_subroutine);
    if (is_function)
        dwarf_entry_read(stream, abbrevs, abbrev, entry);
    cache_unpin(reader->context, slot);
    return is_function && !stream->failed;
}

// The first value that a chain of entries gives for an attribute.
struct inherited {
    struct value value;
    const struct unit *unit;
};

static void inherit(struct inherited *found, const struct unit *unit, const struct entry *entry,
                    enum field field)
{
    if (!found->value.form)
        *found = (struct inherited){entry_value(entry, field), unit};
}

bool dwarf_append_function_name(struct dwarf_reader *reader, const struct unit *unit, u64 reference,
                                struct text *text, u64 *declared_at)
{
    struct inherited linkage_name = {0}, name = {0}, line = {0}, column = {0};
    for (unsigned step = 0; reference != NO_REFERENCE; step++) {
        struct entry entry;
        if (!(unit = unit_referred_to(reader, unit, reference)))
            return false;
        if (step == LONGEST_ORIGIN_CHAIN ||
            !read_function_entry(reader, unit, reference & ~IN_SUPPLEMENT, &entry))
            return dwarf_file_damaged(unit_file(unit));
        inherit(&linkage_name, unit, &entry, FIELD_LINKAGE_NAME);
        inherit(&name, unit, &entry, FIELD_NAME);
        inherit(&line, unit, &entry, FIELD_DECL_LINE);
        inherit(&column, unit, &entry, FIELD_DECL_COLUMN);
        if (linkage_name.value.form && line.value.form && column.value.form)
            break;
        reference = dwarf_reference(unit, entry_value(&entry, FIELD_ORIGIN));
    }
    *declared_at = line_and_column(line.value.number, column.value.number);
    struct inherited best = linkage_name.value.form ? linkage_name : name;
    size_t start = text->length;
    return best.value.form &&
           dwarf_unit_append_string(reader, best.unit, best.value, STREAM_ENTRY, text) &&
           text->length > start;
}
