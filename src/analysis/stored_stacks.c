// The form in which a profile's table keeps its stacks, and reading them back.
#include "analysis/profile.h"

u8 *pack_circumstances(u8 *at, const struct circumstances *circumstances)
{
    at = pack_number(at, circumstances->event);
    at = pack_number(at, (u64)circumstances->period_class << 32 | circumstances->comm);
    bool has_more =
        circumstances->parent || circumstances->cpu || circumstances->time || circumstances->thread;
    at = pack_number(at, (u64)circumstances->parent << 1 | has_more);
    if (!has_more)
        return at;
    at = pack_number(at, (u32)circumstances->cpu);
    at = pack_number(at, circumstances->time);
    return pack_number(at, (uintptr_t)circumstances->thread);
}

struct circumstances unpack_circumstances(struct cursor *cursor)
{
    struct circumstances circumstances = {.event = (u32)cursor_uleb(cursor)};
    u64 class_and_comm = cursor_uleb(cursor);
    circumstances.comm = (u32)class_and_comm;
    circumstances.period_class = (u8)(class_and_comm >> 32);
    u64 parent = cursor_uleb(cursor);
    if (!(parent & 1))
        return circumstances;
    circumstances.parent = (u32)(parent >> 1);
    circumstances.cpu = (s32)cursor_uleb(cursor);
    circumstances.time = cursor_uleb(cursor);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a kept thread outlives the tables.
    circumstances.thread = (const struct thread *)(uintptr_t)cursor_uleb(cursor);
    return circumstances;
}

bool profile_rewind(struct profile *profile)
{
    return tally_rewind(profile->stacks);
}

static bool read_stack(struct profile *profile, struct stack *stack)
{
    struct tally_entry entry;
    if (!tally_next(profile->stacks, &entry))
        return false;
    struct cursor key = cursor_over(entry.key, entry.size, false);
    stack->circumstances = unpack_circumstances(&key);
    stack->facts = profile->has_facts ? unpack_facts(&key) : (struct cursor){0};
    stack->ip = unpack_place(&key);
    stack->chain = key;
    stack->period = entry.values[0];
    stack->count = entry.values[1];
    if (stack->circumstances.comm == NO_ID) { // a thread's first name covers its earlier samples
        const char *name = thread_first_name(stack->circumstances.thread);
        stack->circumstances.comm =
            string_table_add(profile->context, &profile->places.strings, name, strlen(name));
    }
    return true;
}

bool profile_next(struct profile *profile, struct stack *stack)
{
    while (read_stack(profile, stack))
        if (!profile->lens.adapt || profile->lens.adapt(profile->lens.argument, stack))
            return true;
    return false;
}
