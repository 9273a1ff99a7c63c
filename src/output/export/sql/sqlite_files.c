#include "output/export/sql/sqlite_files.h"

#include "base/context.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct open_file {
    sqlite3_file base;
    const struct output *output;
    int descriptor; // the output's, or that of a temporary file
};

static struct open_file *opened(sqlite3_file *base)
{
    return CONTAINER_OF(base, struct open_file, base);
}

static int fail(const struct open_file *file, const char *verb, int error)
{
    const struct output *output = file->output;
    if (file->descriptor == output->descriptor)
        context_fail(output->buffer.context, FAILURE_OUTPUT, "cannot write to %s: %s", output->name,
                     error_text(error));
    else
        spill_fail(output->buffer.context, verb, error);
    return SQLITE_IOERR;
}

static int close_file(sqlite3_file *base)
{
    if (opened(base)->descriptor != opened(base)->output->descriptor)
        close(opened(base)->descriptor);
    return SQLITE_OK;
}

static int read_file(sqlite3_file *base, void *buffer, int size, sqlite3_int64 offset)
{
    ssize_t got = pread(opened(base)->descriptor, buffer, (size_t)size, offset);
    if (got < 0)
        return fail(opened(base), "read", errno);
    memset((char *)buffer + got, 0, (size_t)(size - got));
    return got == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_file(sqlite3_file *base, const void *bytes, int size, sqlite3_int64 offset)
{
    for (ssize_t done = 0, put; done < size; done += MAX(put, 0)) {
        put = pwrite(opened(base)->descriptor, (const char *)bytes + done, (size_t)(size - done),
                     offset + done);
        if (put < 0 && errno != EINTR)
            return fail(opened(base), "write", errno);
    }
    return SQLITE_OK;
}

static int truncate_file(sqlite3_file *base, sqlite3_int64 size)
{
    return ftruncate(opened(base)->descriptor, size) ? fail(opened(base), "write", errno)
                                                     : SQLITE_OK;
}

static int measure_file(sqlite3_file *base, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(opened(base)->descriptor, &status) != 0)
        return fail(opened(base), "read", errno);
    *size = status.st_size;
    return SQLITE_OK;
}

// Nobody else can reach the files, so they need neither locks nor syncs.
static int do_nothing(sqlite3_file *base, int how)
{
    (void)base;
    (void)how;
    return SQLITE_OK;
}

static int check_lock(sqlite3_file *base, int *is_locked)
{
    *is_locked = false;
    return do_nothing(base, 0);
}

static int refuse_control(sqlite3_file *base, int operation, void *argument)
{
    (void)base;
    (void)operation;
    (void)argument;
    return SQLITE_NOTFOUND;
}

// 0 leaves the sector size and the device's abilities at their defaults.
static int describe_device(sqlite3_file *base)
{
    (void)base;
    return 0;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *base, int flags,
                     int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = close_file,
        .xRead = read_file,
        .xWrite = write_file,
        .xTruncate = truncate_file,
        .xSync = do_nothing,
        .xFileSize = measure_file,
        .xLock = do_nothing,
        .xUnlock = do_nothing,
        .xCheckReservedLock = check_lock,
        .xFileControl = refuse_control,
        .xSectorSize = describe_device,
        .xDeviceCharacteristics = describe_device,
    };
    (void)name;
    const struct output *output = CONTAINER_OF(vfs, struct sqlite_files, vfs)->output;
    struct open_file *file = opened(base);
    *file = (struct open_file){.output = output,
                               .descriptor = flags & SQLITE_OPEN_MAIN_DB
                                                 ? output->descriptor
                                                 : spill_open_unlinked(output->buffer.context)};
    if (file->descriptor < 0)
        return fail(file, "write", errno);
    file->base.pMethods = &methods;
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *vfs, const char *name, int syncs)
{
    (void)vfs;
    (void)name;
    (void)syncs;
    return SQLITE_OK;
}

// SQLite asks only after journals, and there are none.
static int find_file(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs;
    (void)name;
    (void)flags;
    *exists = false;
    return SQLITE_OK;
}

static int complete_name(sqlite3_vfs *vfs, const char *name, int size, char *whole)
{
    (void)vfs;
    snprintf(whole, (size_t)size, "%s", name);
    return SQLITE_OK;
}

void sqlite_files_init(struct sqlite_files *files, const struct output *output,
                       const sqlite3_vfs *usual)
{
    // Registered names are shared by the whole process.
    snprintf(files->name, sizeof files->name, "perflite-%p", (void *)files);
    files->output = output;
    files->vfs = (sqlite3_vfs){.iVersion = 1,
                               .szOsFile = sizeof(struct open_file),
                               .mxPathname = usual->mxPathname,
                               .zName = files->name,
                               .xOpen = open_file,
                               .xDelete = delete_file,
                               .xAccess = find_file,
                               .xFullPathname = complete_name,
                               .xRandomness = usual->xRandomness,
                               .xSleep = usual->xSleep,
                               .xCurrentTime = usual->xCurrentTime};
}
