// The other files that hold part of a binary's DWARF. Each is checked to be of the same build.
#pragma once

#include "object/dwarf/unit.h"

// The file to which dwz moved what several binaries share. Null, with a warning, if it is missing.
struct dwarf_file *dwarf_supplement(struct dwarf_reader *reader);

// The unit that has the entries of `unit`: its other half in a .dwp or .dwo file if it is a
// skeleton, else itself. A skeleton whose other half is missing draws a warning, and stands in.
struct unit *dwarf_full_unit(struct dwarf_reader *reader, struct unit *unit);

void dwarf_close_related(struct debug_info *info);
