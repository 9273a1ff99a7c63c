// Finds binaries' build-ids, and tells of those that it cannot find.
#pragma once

#include "base/string_table.h"
#include "machine/machine.h"

struct identifier {
    struct machine *machine;
    bool may_be_elsewhere;          // the files here need not be the recorded machine's
    struct string_table unresolved; // the paths that have been warned of
};

struct identifier identifier_for(const struct recording *recording, struct machine *machine,
                                 const struct search_options *search);
void identifier_free(struct identifier *identifier);

// Whether it is of a kind that can have a build-id.
bool binary_may_have_build_id(const struct binary *binary);

// Unknown if it has none, or if no file can be shown to be the recorded one. That draws a warning
// if `is_code`.
struct build_id identifier_find(struct identifier *identifier, const struct binary *binary,
                                bool is_code);

// Whether the path is that of a jitdump, which a runtime maps only to announce it.
static inline bool path_is_of_jitdump(const char *path)
{
    return starts_with(base_name(path), "jit-") && ends_with(path, ".dump");
}
