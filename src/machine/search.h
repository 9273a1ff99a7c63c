// What the parts of the locator share.
#pragma once

#include "machine/image.h"
#include "machine/locator.h"

struct kallsyms;

struct locator {
    struct context *context;
    struct search_options options;
    const char *root; // symfs, or ""
    char *cache;      // the build-id cache; null if there is none
    char *release;    // the recorded kernel's; "" if unknown
    char *kcore_list; // the kallsyms saved in the recording's directory; null if there is none
    u16 machine;      // 0 if unknown

    pthread_mutex_t lock; // for the next two
    struct pointer_set images;
    struct string_table missing;

    pthread_mutex_t kernel_lock; // for the rest
    bool has_sought_kallsyms, is_kallsyms_hidden;
    struct kallsyms *kallsyms;
    u64 kallsyms_bias;
};

struct search_result {
    struct image_files files;
    bool has_met_other_build; // the file at the recorded path is not the recorded one
};

// For user code and modules, in the places where perf looks.
struct search_result search_files(const struct locator *locator,
                                  const struct binary_identity *identity);

// Appends the path of a file in the build-id cache's entry. False if there can be none.
bool search_cache_path(const struct locator *locator, const struct build_id *build_id,
                       const char *file, struct text *path);

// These return an empty image if they find nothing, and null if the context failed.
struct image *search_kernel(struct locator *locator, const struct binary_identity *identity);
// Null too if kallsyms does not describe the module.
struct image *search_module_in_kallsyms(struct locator *locator, const struct binary *module);

// A copy of this process's vdso, if it is the recorded one.
struct elf *search_own_vdso(struct locator *locator, const struct binary_identity *identity);
