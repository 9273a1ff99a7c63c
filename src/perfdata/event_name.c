// Names made from an event's attributes, for recordings that are old, damaged or not perf's.
#include "perfdata/event.h"

#include <inttypes.h>

static const char *const hardware_names[] = {
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
};

static const char *const software_names[] = {
    "cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
    "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

static void append_cache_name(u64 config, struct text *text)
{
    static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                         "iTLB",      "branch",    "node"};
    static const char *const accesses[] = {"loads", "stores", "prefetches"};
    static const char *const misses[] = {"load-misses", "store-misses", "prefetch-misses"};
    u8 cache = (u8)config, operation = (u8)(config >> 8), result = (u8)(config >> 16);
    if (cache < COUNT_OF(caches) && operation < COUNT_OF(accesses) && result < 2)
        text_format(text, "%s-%s", caches[cache], (result ? misses : accesses)[operation]);
    else
        text_add(text, "invalid-cache");
}

static void append_modifiers(const struct event_attr *attr, struct text *text)
{
    char letters[16], *end = letters;
    bool no_kernel = attr_has(attr, ATTR_EXCLUDE_KERNEL);
    bool no_user = attr_has(attr, ATTR_EXCLUDE_USER);
    bool no_hypervisor = attr_has(attr, ATTR_EXCLUDE_HYPERVISOR);
    bool no_host = attr_has(attr, ATTR_EXCLUDE_HOST), no_guest = attr_has(attr, ATTR_EXCLUDE_GUEST);
    if (no_kernel || no_user || no_hypervisor) {
        end = stpcpy(end, no_kernel ? "" : "k");
        end = stpcpy(end, no_user ? "" : "u");
        end = stpcpy(end, no_hypervisor ? "" : "h");
    }
    for (u64 precise = attr->flags >> ATTR_PRECISE_IP & 3; precise; precise--)
        *end++ = 'p';
    if (no_host != no_guest)
        *end++ = no_guest ? 'H' : 'G';
    if (end > letters)
        text_format(text, ":%.*s", (int)(end - letters), letters);
}

void event_append_default_name(const struct event_attr *attr, struct text *text)
{
    u32 config = (u32)attr->config; // the high half picks the PMU on hybrid machines
    switch (attr->type) {
    case EVENT_HARDWARE:
        text_add(text,
                 config < COUNT_OF(hardware_names) ? hardware_names[config] : "unknown-hardware");
        break;
    case EVENT_SOFTWARE:
        text_add(text,
                 config < COUNT_OF(software_names) ? software_names[config] : "unknown-software");
        break;
    case EVENT_CACHE:
        append_cache_name(config, text);
        break;
    case EVENT_RAW:
        text_format(text, "raw 0x%" PRIx64, attr->config);
        break;
    case EVENT_BREAKPOINT:
        text_format(text, "mem:0x%" PRIx64 ":%s%s%s", attr->config1,
                    attr->breakpoint_type & 1 ? "r" : "", attr->breakpoint_type & 2 ? "w" : "",
                    attr->breakpoint_type & 4 ? "x" : "");
        break;
    case EVENT_TRACEPOINT:
        text_add(text, "unknown tracepoint");
        return;
    default:
        text_format(text, "unknown attr type: %" PRIu32, attr->type);
        return;
    }
    append_modifiers(attr, text);
}
