#include "object/unwind/unwinder.h"

#include "base/context.h"

#define LEAST_ALLOWANCE (64 * KIB)
#define MOST_ALLOWANCE (4 * MIB)
#define POOL_BYTES_PER_SLOT 32
#define MOST_PROBES 8
// Each step of a walk waits for a bucket, so there are few while few will do.
#define FEWEST_BUCKETS 512U
#define ANSWERS_PER_BUCKET 3

// Replaces the buckets by empty ones, without freeing them. False if there is no memory.
static bool create_buckets(struct unwinder *unwinder, u32 count)
{
    size_t size = ((size_t)count + 1) * sizeof(struct bucket);
    u8 *memory = unwinder->buckets ? mem_try_alloc(unwinder->context, MEMORY_DEBUG, size)
                                   : mem_alloc_as(unwinder->context, MEMORY_DEBUG, size);
    if (!memory)
        return false;
    unwinder->bucket_memory = memory;
    unwinder->buckets = (struct bucket *)(memory + -(uintptr_t)memory % sizeof(struct bucket));
    unwinder->bucket_count = count;
    return true;
}

struct unwinder *unwinder_create(struct context *context, size_t allowance)
{
    struct unwinder *unwinder = mem_alloc_as(context, MEMORY_DEBUG, sizeof *unwinder);
    if (!unwinder)
        return NULL;
    size_t share = CLAMP(allowance, LEAST_ALLOWANCE, MOST_ALLOWANCE) / 32;
    unwinder->context = context;
    unwinder->most_buckets = (u32)(18 * share / sizeof(struct bucket));
    unwinder->pool_size = (u32)(5 * share);
    unwinder->distinct_count = unwinder->pool_size / POOL_BYTES_PER_SLOT;
    unwinder->verdict_count = (u32)(share / sizeof(struct verdict));
    unwinder->pool = mem_resize(context, MEMORY_DEBUG, NULL, unwinder->pool_size);
    unwinder->distinct =
        mem_alloc_array(context, MEMORY_DEBUG, unwinder->distinct_count, sizeof(u32));
    unwinder->verdicts =
        mem_alloc_array(context, MEMORY_DEBUG, unwinder->verdict_count, sizeof(struct verdict));
    if (!blocks_init(&unwinder->reader.blocks, context, 7 * share) ||
        !create_buckets(unwinder, FEWEST_BUCKETS) || !unwinder->pool || !unwinder->distinct ||
        !unwinder->verdicts) {
        unwinder_destroy(unwinder);
        return NULL;
    }
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    blocks_deinit(&unwinder->reader.blocks);
    mem_free(unwinder->context, unwinder->bucket_memory);
    mem_free(unwinder->context, unwinder->pool);
    mem_free(unwinder->context, unwinder->distinct);
    mem_free(unwinder->context, unwinder->verdicts);
    mem_free(unwinder->context, unwinder);
}

static void forget_rules(struct unwinder *unwinder)
{
    memset(unwinder->buckets, 0, unwinder->bucket_count * sizeof *unwinder->buckets);
    memset(unwinder->distinct, 0, unwinder->distinct_count * sizeof *unwinder->distinct);
    unwinder->pool_used = unwinder->answer_count = 0;
}

static u32 store_rule(struct unwinder *unwinder, const struct rule *rule)
{
    if (unwinder->pool_size - unwinder->pool_used < sizeof *rule)
        forget_rules(unwinder);
    size_t size = rule_size(rule);
    u32 first = slot_for((u32)hash_bytes(rule, size, 0), unwinder->distinct_count - MOST_PROBES);
    u32 *slot = &unwinder->distinct[first];
    for (unsigned probe = 0; probe < MOST_PROBES && *slot; probe++, slot++)
        if (memcmp(unwinder->pool + *slot - 1, rule, size) == 0)
            return *slot - 1;
    u32 place = unwinder->pool_used;
    memcpy(unwinder->pool + place, rule, size);
    unwinder->pool_used += (u32)size;
    *slot = place + 1;
    return place;
}

static void mark_if_plain(struct rule *rule, const struct arch *arch)
{
    if (rule->kind != RULE_STEP || rule->cfa.kind != RECIPE_REGISTER || rule->is_signal_frame ||
        rule->needs_proof || !rule->count ||
        rule->recipes[rule->count - 1].column != rule->return_column)
        return;
    s64 low = INT32_MAX, high = INT32_MIN;
    u32 columns = 0;
    for (unsigned i = 0; i < rule->count; i++) {
        struct recipe recipe = rule->recipes[i];
        if (recipe.kind != RECIPE_AT_CFA || recipe.column == arch->sp || recipe.column >= 32)
            return;
        columns |= 1u << recipe.column;
        low = MIN(low, recipe.value);
        high = MAX(high, (s64)recipe.value + arch->word_size);
    }
    if (high - low > UINT16_MAX)
        return;
    rule->plain_size = (u16)(high - low);
    rule->plain_start = (s32)low;
    rule->plain_columns = columns;
}

static bool is_return_target(struct unwinder *unwinder, struct unwind_table *table, u64 offset)
{
    struct code_view code = table_code_at(table, &unwinder->reader.blocks, offset);
    if (table->arch->follows_call(&code))
        return true;
    // The kernel and language runtimes make up return addresses that follow no call.
    struct rule rule;
    table_compile(table, &unwinder->reader, offset, true, &rule);
    return rule.is_signal_frame || rule.kind == RULE_ENTRY;
}

static void remember(struct unwinder *unwinder, u32 table, u32 offset, u32 answer)
{
    struct bucket *bucket = unwinder_bucket(unwinder, table, offset);
    for (unsigned way = BUCKET_WAYS - 1; way > 0; way--) {
        bucket->offsets[way] = bucket->offsets[way - 1];
        bucket->tables[way] = bucket->tables[way - 1];
        bucket->answers[way] = bucket->answers[way - 1];
    }
    bucket->offsets[0] = offset;
    bucket->tables[0] = table;
    bucket->answers[0] = answer;
}

static void add_buckets(struct unwinder *unwinder)
{
    void *memory = unwinder->bucket_memory;
    const struct bucket *old = unwinder->buckets, *end = old + unwinder->bucket_count;
    if (!create_buckets(unwinder, MIN(2 * unwinder->bucket_count, unwinder->most_buckets))) {
        unwinder->most_buckets = unwinder->bucket_count;
        return;
    }
    for (; old < end; old++)
        for (unsigned way = BUCKET_WAYS; way-- > 0;)
            if (old->answers[way])
                remember(unwinder, old->tables[way], old->offsets[way], old->answers[way]);
    mem_free(unwinder->context, memory);
}

u32 unwinder_work_out(struct unwinder *unwinder, struct unwind_table *table, u64 offset,
                      enum question question)
{
    u32 answer;
    if (question == ASK_FOLLOWS_CALL) {
        answer = is_return_target(unwinder, table, offset);
    } else {
        struct rule rule;
        table_compile(table, &unwinder->reader, offset, question == ASK_RETURN_RULE, &rule);
        mark_if_plain(&rule, table->arch);
        answer = store_rule(unwinder, &rule);
    }
    if (offset > UINT32_MAX)
        return answer;
    if (unwinder->bucket_count < unwinder->most_buckets &&
        ++unwinder->answer_count > ANSWERS_PER_BUCKET * unwinder->bucket_count)
        add_buckets(unwinder);
    remember(unwinder, table->id, (u32)offset, answer << 2 | question);
    return answer;
}
