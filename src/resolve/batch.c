#include "resolve/batch.h"

#include "base/context.h"

static u32 size_without_extras(const struct batch *batch, const struct batch_item *item)
{
    struct sample sample;
    bool has_extras = item->type == RECORD_SAMPLE && batch_sample(batch, item, &sample);
    return item->size - (has_extras ? (u32)cursor_left(&sample.rest) : 0);
}

bool batch_move_trimmed(struct batch *from, struct batch *to)
{
    struct text bytes = {.context = from->bytes.context, .kind = from->bytes.kind};
    size_t total = 0;
    vec_for_each (item, &from->items)
        total += size_without_extras(from, item);
    if (!total || !text_reserve(&bytes, total))
        return false;
    vec_for_each (item, &from->items) {
        item->size = size_without_extras(from, item);
        text_append(&bytes, from->bytes.bytes + item->offset, item->size);
        item->offset = (u32)bytes.length - item->size;
        item->deferred_offset = item->deferred_size = item->left_behind = 0;
    }
    *to = *from;
    *from = (struct batch){.bytes = to->bytes};
    from->bytes.length = 0;
    to->bytes = bytes;
    return true;
}

size_t batch_size(const struct batch *batch)
{
    return batch->bytes.capacity + vec_bytes(&batch->items) + vec_bytes(&batch->views) +
           vec_bytes(&batch->left_behind) + batch->names.size;
}
