#include "resolve/off_cpu.h"

#include "base/context.h"
#include "perfdata/sample.h"

void off_cpu_rewriter_free(struct off_cpu_rewriter *rewriter)
{
    struct context *context = rewriter->bytes.context;
    vec_for_each (layout, &rewriter->layouts)
        mem_free(context, *layout);
    vec_free(context, &rewriter->layouts);
    text_free(&rewriter->bytes);
}

static const struct event *layout_for(struct off_cpu_rewriter *rewriter, const struct event *event)
{
    vec_for_each (layout, &rewriter->layouts)
        if ((*layout)->index == event->index)
            return *layout;
    struct context *context = rewriter->bytes.context;
    struct event *layout =
        vec_reserve(context, &rewriter->layouts, 1) ? mem_alloc(context, sizeof *layout) : NULL;
    if (!layout)
        return NULL;
    *layout = *event;
    layout->attr.sample_type = SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD |
                               SAMPLE_CALLCHAIN | SAMPLE_CGROUP;
    layout->in_sample =
        (struct stamp_layout){.ip = 8, .tid = 16, .time = 24, .cpu = 32, .period = 40, .size = 40};
    return rewriter->layouts.items[rewriter->layouts.count++] = layout;
}

static void add_word(struct text *bytes, u64 word, bool swap)
{
    word = swap ? __builtin_bswap64(word) : word;
    text_append(bytes, &word, sizeof word);
}

// The raw data has the pid and tid, the period, the call chain and the cgroup, each as in a sample.
bool off_cpu_rewrite(struct off_cpu_rewriter *rewriter, const struct record *record,
                     struct record *rewritten)
{
    struct sample sample;
    struct sample_extras extras;
    if (!sample_parse(record, &sample) || !sample_parse_extras(&sample, &extras))
        return false;
    struct cursor *raw = &extras.raw;
    u64 ids = cursor_u64(raw), period = cursor_u64(raw), depth = cursor_u64(raw);
    struct cursor chain = cursor_take_array(raw, depth, sizeof(u64)), leaf = chain;
    if (raw->overrun)
        return false;
    u64 marker = cursor_u64(&leaf), ip = cursor_u64(&leaf), cpu = (u32)sample.stamp.cpu;
    const u64 words[] = {ip, ids, sample.stamp.time, cpu << 32 | cpu, period, depth};
    struct text *bytes = &rewriter->bytes;
    bytes->length = 0;
    text_append(bytes, record->bytes, RECORD_HEADER_SIZE);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_word(bytes, words[i], record->swap);
    text_append(bytes, chain.at, cursor_left(&chain));
    add_word(bytes, cursor_u64(raw), record->swap);
    *rewritten = (struct record){.bytes = (const u8 *)bytes->bytes,
                                 .type = RECORD_SAMPLE,
                                 .size = (u32)bytes->length,
                                 .misc = marker == CHAIN_KERNEL ? MODE_KERNEL : MODE_USER,
                                 .swap = record->swap,
                                 .event = layout_for(rewriter, record->event)};
    return !context_failed(bytes->context);
}
