// Regular files, read with pread through a cache of descriptors. Any number can be held while only
// a few are open; one that was changed or replaced meanwhile fails the context rather than being
// trusted. Any thread may call these functions.
#pragma once

#include "base/list.h"
#include "base/source.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

struct file_identity {
    u64 device, inode, size;
    s64 modified_ns;
};

struct file {
    struct source source;
    struct file_identity identity;
    bool may_grow; // the owner sets this for a file that is still being appended to
    // The rest belongs to the cache.
    bool is_borrowed;
    atomic_bool was_read;  // since the cache last passed over it
    atomic_int descriptor; // -1 while closed
    atomic_uint readers;
    struct list link;
    char path[];
};

struct file_cache {
    pthread_mutex_t lock;
    struct list open_files; // the next to be closed first
    unsigned open_count, capacity;
};

void file_cache_init(struct file_cache *files, unsigned capacity);
void file_cache_deinit(struct file_cache *files);

// Returns null, with an errno value in `error`, if the path is not a readable regular file (EISDIR
// for a directory, ENODEV for anything else). It never blocks on a FIFO or opens a device. Only a
// lack of memory or descriptors fails the context.
struct file *file_open(struct context *context, const char *path, int *error);
// Reads through a descriptor of a regular file that the caller keeps open; `name` is for messages.
struct file *file_borrow(struct context *context, int descriptor, const char *name);
// Accepts null.
void file_close(struct file *file);

// Fails the context if the file has been written to since it was opened.
MUST_CHECK bool file_check_unchanged(struct file *file);

// As open(2), but closes cached descriptors to make room if need be.
int file_create_descriptor(struct context *context, const char *path, int flags, mode_t mode);

static inline int file_open_descriptor(struct context *context, const char *path, int flags)
{
    return file_create_descriptor(context, path, flags, 0600);
}

// As read(2) and write(2), repeated until all is done. They return the bytes moved, or -1.
s64 read_fully(int descriptor, void *buffer, size_t size);
s64 write_fully(int descriptor, const void *bytes, size_t size);
