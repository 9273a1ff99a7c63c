#include "output/data_source.h"

static u64 bits(u64 source, unsigned first, unsigned count)
{
    return source >> first & ((1ULL << count) - 1);
}

// Joins the names of the set flags with " or ". Returns whether there were any.
static bool append_flags(u64 flags, const char *const *names, size_t count, struct text *text)
{
    size_t start = text->length;
    for (size_t i = 0; i < count; i++)
        if (flags >> i & 1 && names[i])
            text_format(text, "%s%s", text->length > start ? " or " : "", names[i]);
    return text->length > start;
}

static const char *operation_name(u64 source)
{
    static const char *const names[] = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"};
    return bits(source, 0, 5) ? names[__builtin_ctzll(source)] : "No";
}

static void append_level(u64 source, struct text *text)
{
    static const char *const old_levels[] = {NULL,
                                             NULL,
                                             NULL,
                                             "L1",
                                             "LFB/MAB",
                                             "L2",
                                             "L3",
                                             "Local RAM",
                                             "Remote RAM (1 hop)",
                                             "Remote RAM (2 hops)",
                                             "Remote Cache (1 hop)",
                                             "Remote Cache (2 hops)",
                                             "I/O",
                                             "Uncached"};
    static const char *const levels[16] = {
        NULL,  "L1",       "L2",  "L3",  "L4",        "L2 MHB",  "Memory-side Cache",
        "L0",  "Uncached", "CXL", "I/O", "Any cache", "LFB/MAB", "RAM",
        "PMEM"};
    static const char *const hops[8] = {NULL, "core, same node", "node, same socket",
                                        "socket, same board", "board"};
    u64 old = bits(source, 5, 14);
    const char *level = levels[bits(source, 33, 4)], *hop = hops[bits(source, 43, 3)];
    const char *outcome = old & 2 ? "hit" : old & 4 ? "miss" : "";
    if (level)
        text_format(text, "%s%s%s%s %s", bits(source, 37, 1) ? "Remote " : "", hop ? hop : "",
                    hop ? " " : "", level, outcome);
    else if (append_flags(old, old_levels, COUNT_OF(old_levels), text))
        text_format(text, " %s", outcome);
    else
        text_add(text, "N/A");
}

void data_source_append(u64 source, struct text *text)
{
    static const char *const snoops[] = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
    static const char *const walks[] = {"N/A", NULL, NULL, "L1", "L2", "Walker", "Fault"};
    text_format(text, "|OP %s|LVL ", operation_name(source));
    append_level(source, text);
    text_add(text, "|SNP ");
    if (!append_flags(bits(source, 19, 5) | bits(source, 38, 2) << 5, snoops, COUNT_OF(snoops),
                      text))
        text_add(text, "N/A");
    u64 walk = bits(source, 26, 7), lock = bits(source, 24, 2), blocked = bits(source, 40, 3);
    text_add(text, "|TLB ");
    if (!append_flags(walk, walks, COUNT_OF(walks), text))
        text_add(text, "N/A");
    text_format(text, "%s%s|LCK %s|BLK ", walk & 2 ? " hit" : "", walk & 4 ? " miss" : "",
                lock & 1   ? "N/A"
                : lock & 2 ? "Yes"
                           : "No");
    if (!blocked || blocked & 1)
        text_add(text, " N/A");
    else
        text_format(text, "%s%s", blocked & 2 ? " Data" : "", blocked & 4 ? " Addr" : "");
}
