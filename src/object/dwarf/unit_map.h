// Which unit describes the code at a position.
#pragma once

#include "object/dwarf/reader.h"

#define NO_UNIT UINT64_MAX

// Gives the offset of each position's unit, or NO_UNIT. Returns false if the context failed.
MUST_CHECK bool dwarf_find_units(struct dwarf_reader *reader, struct positions asked, u64 *offsets);
