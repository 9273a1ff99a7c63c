#include "machine/live_process.h"

#include "base/context.h"
#include "machine/inodes.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUESTIONS_BEFORE_CENSUS 32

static bool examine(s32 pid, const char *entry, struct stat *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
    return stat(path, status) == 0;
}

static bool differs_from_ours(s32 pid, const char *entry)
{
    struct stat theirs, ours;
    return examine(pid, entry, &theirs) && examine(getpid(), entry, &ours) &&
           (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

bool live_process_sees_other_files(s32 pid)
{
    struct stat program;
    return examine(pid, "exe", &program) &&
           (!program.st_nlink || differs_from_ours(pid, "ns/mnt") ||
            differs_from_ours(pid, "root"));
}

static void take_census(struct context *context, struct pid_census *census)
{
    int descriptor = file_open_descriptor(context, "/proc", O_RDONLY | O_DIRECTORY);
    ssize_t size = -1;
    _Alignas(struct dirent64) char entries[4 * KIB];
    while (descriptor >= 0 && (size = getdents64(descriptor, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            unsigned long pid = strtoul(entry->d_name, NULL, 10);
            census->bits[pid / 64 % COUNT_OF(census->bits)] |= 1ULL << pid % 64;
            at += entry->d_reclen;
        }
    }
    if (size < 0)
        memset(census->bits, 0xff, sizeof census->bits);
    if (descriptor >= 0)
        close(descriptor);
}

bool pid_census_admits(struct context *context, struct pid_census *census, s32 pid)
{
    if (census->questions < QUESTIONS_BEFORE_CENSUS) {
        if (++census->questions == QUESTIONS_BEFORE_CENSUS)
            take_census(context, census);
        return true;
    }
    return census->bits[(u32)pid / 64 % COUNT_OF(census->bits)] >> (u32)pid % 64 & 1;
}

struct live_map {
    u64 start, end, device, inode;
    const char *path;
};

// Reads a number, and steps over the one character after it.
static u64 take_number(char **at, int base)
{
    u64 number = strtoull(*at, at, base);
    *at += **at != '\0';
    return number;
}

// START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH
static struct live_map parse_line(char *at)
{
    struct live_map map = {.start = take_number(&at, 16)};
    map.end = take_number(&at, 16);
    at += strcspn(at, " ");
    take_number(&at, 16);
    u32 major = (u32)take_number(&at, 16);
    map.device = device_number(major, (u32)take_number(&at, 16));
    map.inode = take_number(&at, 10);
    map.path = at + strspn(at, " ");
    return map;
}

// The list spells the paths of a chrooted process from our root, and may have been deleted since.
static bool is_map_of(const struct live_map *map, const struct binary_identity *binary)
{
    const char *found = strstr(map->path, binary->path);
    const char *rest = found ? found + strlen(binary->path) : NULL;
    return rest && (!*rest || same_text(rest, DELETED_SUFFIX)) &&
           (!binary->inode || (map->device == binary->device && map->inode == binary->inode));
}

static bool take_path(struct text *path, s32 pid, const char *entry, const char *rest,
                      const struct live_map *map)
{
    struct stat status;
    path->length = 0;
    text_format(path, "/proc/%d/%s%s", pid, entry, rest);
    return stat(text_string(path), &status) == 0 && status.st_ino == map->inode;
}

// Following map_files takes a privilege that the others do not.
static bool reach(const struct live_map *map, const struct binary_identity *binary,
                  struct text *path)
{
    char range[40];
    snprintf(range, sizeof range, "%" PRIx64 "-%" PRIx64, map->start, map->end);
    return take_path(path, binary->live_pid, "root", binary->path, map) ||
           take_path(path, binary->live_pid, "exe", "", map) ||
           take_path(path, binary->live_pid, "map_files/", range, map);
}

bool live_process_find(const struct binary_identity *binary, struct text *path)
{
    if (!binary->live_pid)
        return false;
    char lines[2 * PATH_MAX];
    snprintf(lines, sizeof lines, "/proc/%d/maps", binary->live_pid);
    int descriptor = file_open_descriptor(path->context, lines, O_RDONLY);
    if (descriptor < 0)
        return false;
    bool is_found = false;
    size_t held = 0;
    for (s64 got;
         !is_found && (got = read_fully(descriptor, lines + held, sizeof lines - held)) > 0;) {
        char *line = lines, *end = lines + held + got;
        for (char *stop; !is_found && (stop = memchr(line, '\n', (size_t)(end - line)));
             line = stop + 1) {
            *stop = '\0';
            struct live_map map = parse_line(line);
            is_found = is_map_of(&map, binary) && reach(&map, binary, path);
        }
        held = (size_t)(end - line);
        memmove(lines, line, held);
    }
    close(descriptor);
    return is_found;
}
