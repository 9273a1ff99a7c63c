// Finds the files that hold a binary's code, symbols and debug data. A file that is not the
// recorded one is never used. Any thread may call these functions.
#pragma once

#include "base/text.h"
#include "machine/binary.h"
#include "machine/debuginfod.h"

struct image;
struct locator;
struct recording;

// Each may be null. The strings must outlive the locator.
struct search_options {
    const char *symfs;              // a directory that stands for the recorded machine's root
    const char *build_id_directory; // perf's cache; symfs has its own
    const char *kallsyms, *vmlinux;
    const char *const *symbol_dirs; // searched by build-id or inode, under any name
    size_t symbol_dir_count;
    struct debuginfod_options debuginfod;
    bool shows_module_paths; // in a binary's `script_name`
};

// The build-id cache: `named` unless that is null, else $PERF_BUILDID_DIR, else ~/.debug, for which
// `buffer` is used. Null if there is none.
const char *locator_cache_directory(const char *named, struct text *buffer);

struct locator *locator_create(const struct recording *recording,
                               const struct search_options *options);
// Accepts null. Every image must have been released.
void locator_destroy(struct locator *locator);

// Whether the recording was made on a machine of this name and kernel release.
bool locator_is_on_recorded_host(const struct locator *locator);

// The binary's image, sought on first use. It is empty if nothing was found, and the binary's
// `trouble` says why; null if the context failed. It lasts as long as the binary.
struct image *locator_image(struct locator *locator, struct binary *binary);
// For a binary's end. Accepts null.
void locator_release(struct locator *locator, struct image *image);

// Appends the path of the vmlinux that the kernel's names will come from, if there is one.
void locator_find_vmlinux(struct locator *locator, const struct binary_identity *kernel,
                          struct text *path);

// Where the kernel's memory would be, at the addresses of the kallsyms that its names came from: it
// lies beside that list, in /proc as in a recording. Null if they came from no such list.
const char *locator_kcore_path(struct locator *locator);

// Warns of the binaries that were asked for and not found, once for each path.
void locator_warn_of_missing(struct locator *locator);
