#include "perfdata/compose.h"

#define BUILD_ID_PATH_AT 36
#define MMAP2_PATH_AT 72

// Its size, then the bytes in a record of that name; the other way round in a map record.
static void add_build_id(struct encoder out, const struct build_id *build_id, bool is_size_first)
{
    if (is_size_first)
        encode_padded(out, &build_id->size, 1, sizeof(u32));
    text_append(out.text, build_id->bytes, BUILD_ID_MOST);
    if (!is_size_first)
        encode_padded(out, &build_id->size, 1, sizeof(u32));
}

bool compose_build_id(struct encoder out, u32 type, enum cpu_mode mode,
                      const struct build_id_record *entry)
{
    size_t size = round_up(BUILD_ID_PATH_AT + entry->path.length + 1, sizeof(u64));
    if (size > LARGEST_RECORD)
        return false;
    compose_header(out, type, mode | MISC_BUILD_ID_SIZE, size);
    encode_u32(out, (u32)entry->machine);
    add_build_id(out, &entry->build_id, false);
    encode_padded(out, entry->path.bytes, entry->path.length, size - BUILD_ID_PATH_AT);
    return true;
}

static void add_trailer(struct encoder out, const struct record *cause, u64 time)
{
    const struct event *event = cause->event;
    struct stamp stamp = record_stamp(cause);
    struct cursor id_field = record_field(cause, record_layout(cause, event)->id);
    u64 id = cursor_u64(&id_field);
    if (event_samples(event, SAMPLE_TID)) {
        encode_u32(out, (u32)stamp.pid);
        encode_u32(out, (u32)stamp.tid);
    }
    if (event_samples(event, SAMPLE_TIME))
        encode_u64(out, time ? time : stamp.time);
    if (event_samples(event, SAMPLE_ID))
        encode_u64(out, id);
    if (event_samples(event, SAMPLE_STREAM_ID))
        encode_u64(out, id);
    if (event_samples(event, SAMPLE_CPU)) {
        encode_u32(out, (u32)stamp.cpu);
        encode_u32(out, 0);
    }
    if (event_samples(event, SAMPLE_IDENTIFIER))
        encode_u64(out, id);
}

bool compose_mmap(struct encoder out, const struct mmap_record *mmap, enum cpu_mode mode,
                  const struct record *cause, u64 time)
{
    size_t path_size = round_up(mmap->path.length + 1, sizeof(u64));
    size_t size = MMAP2_PATH_AT + path_size + cause->event->in_trailer.size;
    if (size > LARGEST_RECORD)
        return false;
    compose_header(out, RECORD_MMAP2,
                   mode | (mmap->build_id.size ? MISC_MMAP_BUILD_ID : 0) |
                       (mmap->protection & PROTECTION_EXECUTE ? 0 : MISC_MMAP_DATA),
                   size);
    encode_u32(out, (u32)mmap->pid);
    encode_u32(out, (u32)mmap->tid);
    encode_u64(out, mmap->start);
    encode_u64(out, mmap->length);
    encode_u64(out, mmap->offset);
    if (mmap->build_id.size) {
        add_build_id(out, &mmap->build_id, true);
    } else {
        encode_u32(out, mmap->major);
        encode_u32(out, mmap->minor);
        encode_u64(out, mmap->inode);
        encode_u64(out, mmap->generation);
    }
    encode_u32(out, mmap->protection);
    encode_u32(out, mmap->flags);
    encode_padded(out, mmap->path.bytes, mmap->path.length, path_size);
    if (cause->event->in_trailer.size)
        add_trailer(out, cause, time);
    return true;
}
