#include "base/file.h"

#include "base/context.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY)

void file_cache_init(struct file_cache *files, unsigned capacity)
{
    *files = (struct file_cache){.capacity = capacity ? capacity : 256};
    pthread_mutex_init(&files->lock, NULL);
    list_init(&files->open_files);
}

void file_cache_deinit(struct file_cache *files)
{
    pthread_mutex_destroy(&files->lock);
}

static struct file_identity identity_of(const struct stat *status)
{
    return (struct file_identity){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (u64)status->st_size,
        .modified_ns = status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec,
    };
}

static bool is_unchanged(const struct file *file, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    struct file_identity now = identity_of(&status), then = file->identity;
    return now.device == then.device && now.inode == then.inode &&
           (file->may_grow ? now.size >= then.size
                           : now.size == then.size && now.modified_ns == then.modified_ns);
}

static bool fail_changed(struct file *file)
{
    return context_fail(file->source.context, FAILURE_INPUT,
                        "%s: the file changed while it was being read; run the command again",
                        file->path);
}

// A reader counts itself and then looks at the descriptor; this does the reverse, so one of them
// sees the other. Reads do nothing else meanwhile, so the wait is short.
static void close_descriptor(struct file_cache *files, struct file *file)
{
    int descriptor = atomic_exchange(&file->descriptor, -1);
    while (file->readers)
        sched_yield();
    close(descriptor);
    list_remove(&file->link);
    files->open_count--;
}

// Closes a file that has not been read lately. Returns false if no file is open.
static bool close_unused(struct file_cache *files)
{
    for (unsigned chances = files->open_count; files->open_count; chances--) {
        struct file *file = CONTAINER_OF(files->open_files.next, struct file, link);
        if (!chances || !atomic_exchange(&file->was_read, false)) {
            close_descriptor(files, file);
            return true;
        }
        list_remove(&file->link);
        list_append(&files->open_files, &file->link);
    }
    return false;
}

static int open_locked(struct file_cache *files, const char *path, int flags, mode_t mode)
{
    while (files->open_count >= files->capacity)
        close_unused(files);
    for (;;) {
        int descriptor = open(path, flags | O_CLOEXEC, mode), error = errno;
        if (descriptor >= 0 || (error != EMFILE && error != ENFILE) || !close_unused(files)) {
            errno = error;
            return descriptor;
        }
    }
}

int file_create_descriptor(struct context *context, const char *path, int flags, mode_t mode)
{
    pthread_mutex_lock(&context->files.lock);
    int descriptor = open_locked(&context->files, path, flags, mode), error = errno;
    pthread_mutex_unlock(&context->files.lock);
    errno = error;
    return descriptor;
}

// Keeping a file's access time costs a little on every read, and only its owner may opt out.
static int open_for_reading(struct file_cache *files, const char *path)
{
    int descriptor = open_locked(files, path, READ_FLAGS | O_NOATIME, 0);
    return descriptor < 0 && errno == EPERM ? open_locked(files, path, READ_FLAGS, 0) : descriptor;
}

static void reopen(struct file_cache *files, struct file *file)
{
    int descriptor = open_for_reading(files, file->path);
    if (descriptor < 0) {
        context_fail(file->source.context, FAILURE_INPUT, "%s: cannot open it again: %s",
                     file->path, error_text(errno));
    } else if (is_unchanged(file, descriptor)) {
        file->descriptor = descriptor;
        files->open_count++;
        list_append(&files->open_files, &file->link);
    } else {
        close(descriptor);
        fail_changed(file);
    }
}

static void end_reading(struct file *file)
{
    file->readers--;
}

// The descriptor, which stays open until end_reading(); or -1, with the context failed.
static int begin_reading(struct file *file)
{
    atomic_store_explicit(&file->was_read, true, memory_order_relaxed);
    file->readers++;
    int descriptor = file->descriptor;
    if (LIKELY(descriptor >= 0))
        return descriptor;
    end_reading(file);
    struct file_cache *files = &file->source.context->files;
    pthread_mutex_lock(&files->lock);
    if (file->descriptor < 0)
        reopen(files, file);
    descriptor = file->descriptor;
    file->readers += descriptor >= 0;
    pthread_mutex_unlock(&files->lock);
    return descriptor;
}

static bool read_file(struct source *source, void *buffer, size_t size, u64 offset)
{
    struct file *file = CONTAINER_OF(source, struct file, source);
    int descriptor = begin_reading(file);
    if (descriptor < 0)
        return false;
    size_t done = 0;
    ssize_t got;
    do {
        got = pread(descriptor, (char *)buffer + done, size - done, (off_t)(offset + done));
        done += (size_t)MAX(got, 0);
    } while (done < size && (got > 0 || (got < 0 && errno == EINTR)));
    int error = errno;
    end_reading(file);
    if (got < 0)
        return context_fail(source->context, FAILURE_INPUT, "%s: %s", file->path,
                            error_text(error));
    return done == size || fail_changed(file);
}

static struct file *create_file(struct context *context, const char *path)
{
    size_t size = strlen(path) + 1;
    struct file *file = mem_alloc(context, sizeof *file + size);
    if (file) {
        file->source = (struct source){.read = read_file, .context = context};
        file->descriptor = -1;
        memcpy(file->path, path, size);
    }
    return file;
}

// Returns an errno value, or 0.
static int take_identity(struct file *file, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    file->identity = identity_of(&status);
    file->source.size = file->identity.size;
    return S_ISREG(status.st_mode) ? 0 : ENODEV;
}

struct file *file_open(struct context *context, const char *path, int *error)
{
    struct stat status;
    *error = stat(path, &status) != 0  ? errno
             : S_ISREG(status.st_mode) ? 0
             : S_ISDIR(status.st_mode) ? EISDIR
                                       : ENODEV;
    struct file *file = *error ? NULL : create_file(context, path);
    if (!file) {
        *error = *error ? *error : ENOMEM;
        return NULL;
    }
    struct file_cache *files = &context->files;
    pthread_mutex_lock(&files->lock);
    file->descriptor = open_for_reading(files, path);
    if (file->descriptor < 0) {
        *error = errno;
    } else {
        *error = take_identity(file, file->descriptor);
        files->open_count++;
        list_append(&files->open_files, &file->link);
    }
    pthread_mutex_unlock(&files->lock);
    if (*error == EMFILE || *error == ENFILE || *error == ENOMEM)
        context_fail(context, FAILURE_INPUT, "%s: %s", path, error_text(*error));
    if (*error) {
        file_close(file);
        return NULL;
    }
    return file;
}

struct file *file_borrow(struct context *context, int descriptor, const char *name)
{
    struct file *file = create_file(context, name);
    if (!file)
        return NULL;
    file->is_borrowed = true;
    file->descriptor = descriptor;
    int error = take_identity(file, descriptor);
    if (error) {
        context_fail(context, FAILURE_INPUT, "%s: %s", name, error_text(error));
        file_close(file);
        return NULL;
    }
    return file;
}

void file_close(struct file *file)
{
    if (!file)
        return;
    struct context *context = file->source.context;
    pthread_mutex_lock(&context->files.lock);
    if (file->descriptor >= 0 && !file->is_borrowed)
        close_descriptor(&context->files, file);
    pthread_mutex_unlock(&context->files.lock);
    mem_free(context, file);
}

bool file_check_unchanged(struct file *file)
{
    int descriptor = begin_reading(file);
    if (descriptor < 0)
        return false;
    bool unchanged = is_unchanged(file, descriptor);
    end_reading(file);
    return unchanged || fail_changed(file);
}

s64 read_fully(int descriptor, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = read(descriptor, (char *)buffer + done, size - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(got, 0);
    }
    return (s64)done;
}

s64 write_fully(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(descriptor, (const char *)bytes + done, size - done);
        if (put < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(put, 0);
    }
    return (s64)size;
}
