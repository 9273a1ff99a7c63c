#include "analysis/build_ids/tar.h"

#include "base/compress.h"
#include "base/context.h"
#include "base/window.h"

#include <inttypes.h>
#include <stdio.h>

#define BLOCK 512
#define LARGEST_OCTAL_SIZE 077777777777ULL

enum entry_kind {
    ENTRY_FILE = '0',
    ENTRY_LINK = '2',
    ENTRY_LONG_TARGET = 'K',
    ENTRY_LONG_NAME = 'L',
};

struct header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8];
    char kind, target[100], magic[8];
    char unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

static bool put(struct tar *tar, const void *bytes, size_t size)
{
    if (!tar->compressor)
        text_append(&tar->output->buffer, bytes, size);
    else if (!compressor_run(tar->compressor, bytes, size, COMPRESS_CONTINUE, &tar->output->buffer))
        return false;
    return output_flush_if_full(tar->output) && !context_failed(tar->output->buffer.context);
}

static bool put_header(struct tar *tar, enum entry_kind kind, const char *name, const char *target,
                       u64 size)
{
    struct header header = {.mode = "0000644",
                            .user = "0000000",
                            .group = "0000000",
                            .time = "00000000000",
                            .kind = (char)kind,
                            .magic = "ustar  "};
    memcpy(header.name, name, strnlen(name, sizeof header.name));
    memcpy(header.target, target, strnlen(target, sizeof header.target));
    if (size <= LARGEST_OCTAL_SIZE) {
        snprintf(header.size, sizeof header.size, "%011" PRIo64, size);
    } else { // in binary
        header.size[0] = (char)0x80;
        for (size_t i = 0; i < sizeof size; i++)
            header.size[sizeof header.size - 1 - i] = (char)(size >> 8 * i);
    }
    memset(header.checksum, ' ', sizeof header.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const u8 *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum & 0777777);
    return put(tar, &header, sizeof header);
}

// Text that a header cannot hold goes in an entry before it.
static bool put_if_long(struct tar *tar, enum entry_kind kind, const char *text)
{
    size_t size = strlen(text) + 1;
    return size <= sizeof((struct header *)0)->name ||
           (put_header(tar, kind, "././@LongLink", "", size) && put(tar, text, size) &&
            put(tar, zeros, -size % BLOCK));
}

bool tar_add_file(struct tar *tar, const char *name, struct region contents)
{
    bool is_fine = put_if_long(tar, ENTRY_LONG_NAME, name) &&
                   put_header(tar, ENTRY_FILE, name, "", contents.size);
    struct window window = window_over(contents, 64 * KIB, false);
    for (u64 done = 0; is_fine && done < contents.size;) {
        struct cursor part = window_at(&window, done, 1);
        done += cursor_left(&part);
        is_fine = put(tar, part.at, cursor_left(&part));
    }
    window_release(&window);
    return is_fine && put(tar, zeros, -contents.size % BLOCK);
}

bool tar_add_link(struct tar *tar, const char *name, const char *target)
{
    return put_if_long(tar, ENTRY_LONG_TARGET, target) && put_if_long(tar, ENTRY_LONG_NAME, name) &&
           put_header(tar, ENTRY_LINK, name, target, 0);
}

bool tar_finish(struct tar *tar)
{
    return put(tar, zeros, sizeof zeros) &&
           (!tar->compressor ||
            compressor_run(tar->compressor, NULL, 0, COMPRESS_END, &tar->output->buffer));
}
