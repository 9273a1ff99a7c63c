// Finds the caller that a frame-pointer chain skips when the leaf has no frame of its own.
//
// With a link register, the leaf's rule says whether that still holds the return address. On x86
// the chain's next entry follows the call that made the newest frame. If that calls F, the frame is
// F's unless F can jump to another function; and if F calls the leaf, that is where it stands.
#include "object/unwind/walk.h"

#define MOST_FUNCTION_BYTES (256 * KIB)
#define CALL 0xe8
#define CALL_SIZE 5
#define LONGEST_JUMP 6

struct function {
    u64 start, end; // file offsets
};

static bool find_by_link_register(struct walk *walk, u64 leaf, u64 next,
                                  struct unwind_frame *caller)
{
    u8 link = walk->arch->link;
    if (!walk_knows(walk, link))
        return false;
    const struct rule *rule =
        unwinder_rule(walk->unwinder, walk->mapping.table, walk_file_offset(walk, leaf), false);
    const struct recipe *recipe = rule_recipe(rule, link);
    if (rule->kind != RULE_STEP || rule->return_column != link ||
        (recipe && (recipe->kind != RECIPE_REGISTER || recipe->operand != link)))
        return false;
    *caller = (struct unwind_frame){walk->registers.values[link], .is_return_address = true};
    return walk_enter_caller(walk, &caller->address, true, true) &&
           caller->address != (next & ~(u64)walk->arch->mode_bits);
}

static const struct rule *rule_at(struct walk *walk, u64 offset)
{
    return unwinder_rule(walk->unwinder, walk->mapping.table, offset, false);
}

static bool function_at(struct walk *walk, u64 offset, struct function *function)
{
    return table_function_at(walk->mapping.table, &walk->unwinder->reader, offset, &function->start,
                             &function->end);
}

static u64 branch_target(u64 end, const u8 *displacement)
{
    return end + (u64)(s32)code_u32(displacement);
}

// Whether the bytes at `offset`, if they start an instruction, jump out of the function.
static bool may_jump_out(const u8 *bytes, u64 offset, struct function function)
{
    u64 target;
    if (bytes[0] == 0xe9)
        target = branch_target(offset + 5, bytes + 1);
    else if (bytes[0] == 0x0f && bytes[1] >> 4 == 8)
        target = branch_target(offset + 6, bytes + 2);
    else if (bytes[0] == 0xeb || bytes[0] >> 4 == 7)
        target = offset + 2 + (u64)(int8_t)bytes[1];
    else
        return bytes[0] == 0xff && (bytes[1] & 0x38) == 0x20;
    return target < function.start || target >= function.end;
}

// Counts the calls to `callee` from inside the frame; none if the function may make a tail call.
// Without decoding, every byte is taken for an instruction. A chance match of a call's five bytes
// is negligible, and one of a jump costs only the repair.
static unsigned count_calls(struct walk *walk, struct function function, u64 callee, u64 *last_end)
{
    const struct arch *arch = walk->arch;
    struct code_view code;
    unsigned count = 0;
    for (u64 offset = function.start; offset < function.end; offset++) {
        size_t within = (offset - function.start) % (sizeof code.after - LONGEST_JUMP);
        if (!within)
            code = table_code_at(walk->mapping.table, &walk->unwinder->reader.blocks, offset);
        const u8 *bytes = code.after + within;
        if (bytes[0] == CALL && branch_target(offset + CALL_SIZE, bytes + 1) == callee) {
            if (!rule_is_based_on(rule_at(walk, offset), arch->fp))
                return 0;
            *last_end = offset + CALL_SIZE;
            count++;
        } else if (may_jump_out(bytes, offset, function)) {
            const struct rule *rule = rule_at(walk, offset);
            if (rule_is_based_on(rule, arch->sp) && rule->cfa.value == arch->word_size)
                return 0;
        }
    }
    return count;
}

static void judge(struct walk *walk, struct verdict *verdict)
{
    struct code_view code =
        table_code_at(walk->mapping.table, &walk->unwinder->reader.blocks, verdict->next);
    u64 target = branch_target(verdict->next, code_back(&code, CALL_SIZE - 1)), call_end = 0;
    struct function leaf, hidden;
    if (*code_back(&code, CALL_SIZE) != CALL || !function_at(walk, verdict->leaf, &leaf) ||
        target == leaf.start || !function_at(walk, target, &hidden) || hidden.start != target ||
        hidden.end - hidden.start > MOST_FUNCTION_BYTES)
        return;
    unsigned calls = count_calls(walk, hidden, leaf.start, &call_end);
    verdict->is_inexact = calls > 1;
    verdict->caller = calls == 1 ? call_end : calls ? hidden.start : 0;
}

static bool find_by_code(struct walk *walk, u64 leaf, u64 next, struct unwind_frame *caller)
{
    struct unwinder *unwinder = walk->unwinder;
    const struct unwind_mapping *mapping = &walk->mapping;
    if (next <= mapping->start || next > mapping->end)
        return false;
    struct verdict wanted = {walk_file_offset(walk, leaf), walk_file_offset(walk, next),
                             .table = mapping->table->id};
    if (!rule_is_based_on(rule_at(walk, wanted.leaf), walk->arch->sp))
        return false;
    u32 hash = hash_pair(wanted.leaf, wanted.next + ((u64)wanted.table << 32));
    struct verdict *verdict = &unwinder->verdicts[slot_for(hash, unwinder->verdict_count)];
    if (verdict->leaf != wanted.leaf || verdict->next != wanted.next ||
        verdict->table != wanted.table) {
        *verdict = wanted;
        judge(walk, verdict);
    }
    u64 within = verdict->caller - mapping->file_offset;
    *caller =
        (struct unwind_frame){mapping->start + within, !verdict->is_inexact, verdict->is_inexact};
    return verdict->caller && within < mapping->end - mapping->start;
}

bool unwind_hidden_caller(struct unwinder *unwinder, const struct unwind_input *input,
                          const struct unwind_code *code, u64 leaf, u64 next,
                          struct unwind_frame *caller)
{
    struct walk walk;
    if (!walk_begin(&walk, unwinder, input, code) || !walk_enter_mapping(&walk, leaf) ||
        !walk.mapping.table)
        return false;
    return walk.arch->link == NO_COLUMN ? find_by_code(&walk, leaf, next, caller)
                                        : find_by_link_register(&walk, leaf, next, caller);
}
