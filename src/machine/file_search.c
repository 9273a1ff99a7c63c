// The evidence for which file a mapping is of, strongest first: a build-id in the map record; the
// device and inode, where they are conclusive; the build-id listed for the path; the path alone.
#include "base/context.h"
#include "base/decompress.h"
#include "base/input_limits.h"
#include "base/window.h"
#include "machine/live_process.h"
#include "machine/search.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define LONGEST_PATH 4096

struct search {
    struct locator *locator;
    const struct binary *binary;
    struct build_id wanted; // the recorded one, or else that of the file at the path
    bool has_link;          // .gnu_debuglink names the debug file, and gives its checksum
    u32 link_checksum;
    char link[256];
    bool wants_only_code;
    struct search_result result;
};

static u32 checksum_of(const struct elf *elf)
{
    struct window window = window_over(elf->bytes, 64 * KIB, false);
    uLong checksum = 0;
    struct cursor part;
    for (u64 at = 0; part = window_at(&window, at, 1), cursor_left(&part); at += cursor_left(&part))
        checksum = crc32_z(checksum, part.at, cursor_left(&part));
    window_release(&window);
    return (u32)checksum;
}

// A 64-bit machine also runs its 32-bit sibling's programs.
static u16 family_of(u16 machine)
{
    return machine == EM_386   ? EM_X86_64
           : machine == EM_ARM ? EM_AARCH64
           : machine == EM_PPC ? EM_PPC64
                               : machine;
}

static bool is_wanted(const struct search *search, const struct elf *elf)
{
    if (search->wanted.size)
        return build_id_equal(&search->wanted, &elf->build_id);
    if (search->has_link)
        return checksum_of(elf) == search->link_checksum;
    u16 machine = search->locator->machine;
    return !machine || family_of(machine) == family_of(elf->machine);
}

// A separate debug file keeps the code's section headers, but not its bytes.
static bool has_code(const struct elf *elf)
{
    for (u32 i = 0; i < elf->section_count; i++)
        if (elf->sections[i].flags & SHF_EXECINSTR && elf->sections[i].type == SHT_NOBITS)
            return false;
    return true;
}

static void read_link(struct search *search, struct elf *code)
{
    u8 bytes[sizeof search->link];
    struct region section = elf_section_bytes(code, elf_section_named(code, ".gnu_debuglink"));
    if (section.size > sizeof bytes || !region_read(section, bytes, section.size, 0))
        return;
    struct cursor cursor = cursor_over(bytes, section.size, code->swap);
    const char *name = cursor_string(&cursor);
    cursor_skip(&cursor, -(strlen(name) + 1) % 4);
    search->link_checksum = cursor_u32(&cursor);
    search->has_link = !cursor.overrun && *name;
    memcpy(search->link, name, strlen(name) + 1);
}

static bool is_cut_short(const struct elf *elf)
{
    for (u32 i = 0; i < elf->segment_count && !elf->section_count; i++)
        if (!range_fits(elf->segments[i].offset, elf->segments[i].file_size, elf->bytes.size))
            return true;
    return false;
}

// Gives the file each role that is still open and that it can play, or closes it.
static void adopt(struct search *search, struct elf *elf)
{
    struct image_files *files = &search->result.files;
    if (!files->code && has_code(elf)) {
        files->code = elf;
        search->wanted = elf->build_id;
        read_link(search, elf);
    }
    if (!files->symbols && elf_section_of_type(elf, SHT_SYMTAB))
        files->symbols = elf;
    if (!files->debug && elf_section_named(elf, ".debug_info"))
        files->debug = elf;
    if (elf != files->code && elf != files->symbols && elf != files->debug)
        elf_close(elf);
}

// The name is no guide, since the build-id cache calls every file "elf".
static struct elf *open_compressed(struct context *context, const char *path)
{
    int error;
    u8 start[6];
    struct file *file = file_open(context, path, &error);
    enum compression compression =
        file && region_read(region_of(&file->source), start, sizeof start, 0)
            ? compression_detect(start, sizeof start)
            : COMPRESSION_NONE;
    struct spool *spool =
        compression ? decompress_region(region_of(&file->source), compression, LARGEST_MODULE)
                    : NULL;
    file_close(file);
    return spool ? elf_open_spool(context, spool, path) : NULL;
}

static bool is_complete(const struct search *search)
{
    const struct image_files *files = &search->result.files;
    return files->code && (search->wants_only_code || (files->symbols && files->debug));
}

// Adopts the file if it is the wanted one. Otherwise says what is wrong with it.
static struct trouble try_path(struct search *search, const char *format, ...) PRINTF_LIKE(2, 3);
static struct trouble try_path(struct search *search, const char *format, ...)
{
    struct context *context = search->locator->context;
    char path[LONGEST_PATH];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments), error = 0;
    va_end(arguments);
    if (is_complete(search) || length >= (int)sizeof path)
        return (struct trouble){TROUBLE_MISSING};
    struct elf *elf = elf_open(context, path, &error);
    if (error == ENOEXEC && search->binary->identity.kind == BINARY_MODULE)
        elf = open_compressed(context, path);
    if (!elf && (error == ENOENT || error == ENOTDIR))
        return (struct trouble){TROUBLE_MISSING};
    if (!elf && error != ENOEXEC && error != ENODEV && error != EISDIR)
        return (struct trouble){TROUBLE_UNREADABLE, error};
    bool is_whole = elf && !is_cut_short(elf);
    if (is_whole && is_wanted(search, elf))
        adopt(search, elf);
    else
        elf_close(elf);
    // What a file that was adopted is blamed for is never heard, unless it turns out to be useless.
    return (struct trouble){is_whole && search->wanted.size ? TROUBLE_OTHER_BUILD
                                                            : TROUBLE_DAMAGED};
}

bool search_cache_path(const struct locator *locator, const struct build_id *build_id,
                       const char *file, struct text *path)
{
    char id[BUILD_ID_TEXT_SIZE];
    if (!locator->cache || build_id->size < 2)
        return false;
    build_id_text(build_id, id);
    path->length = 0;
    text_format(path, "%s/.build-id/%.2s/%s%s%s", locator->cache, id, id + 2, *file ? "/" : "",
                file);
    return true;
}

static void try_build_id_places(struct search *search)
{
    // In old caches the entry is the file itself.
    static const char *const cached[] = {"elf", "debug", "vdso", ""};
    const struct locator *locator = search->locator;
    SCOPED_TEXT path = text_empty(locator->context);
    for (size_t i = 0; i < COUNT_OF(cached); i++)
        if (search_cache_path(locator, &search->wanted, cached[i], &path))
            try_path(search, "%s", text_string(&path));
    char id[BUILD_ID_TEXT_SIZE];
    if (search->wanted.size >= 2)
        try_path(search, "%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", locator->root,
                 build_id_text(&search->wanted, id), id + 2);
}

static void try_places_near(struct search *search, const char *path)
{
    const char *root = search->locator->root, *name = base_name(path);
    int folder = (int)(name - path);
    if (search->has_link) {
        try_path(search, "%s%.*s%s", root, folder, path, search->link);
        try_path(search, "%s%.*s.debug/%s", root, folder, path, search->link);
        try_path(search, "%s" DEBUG_ROOT "%.*s%s", root, folder, path, search->link);
        try_path(search, "%s", search->link);
    }
    try_path(search, "%s" DEBUG_ROOT "%s.debug", root, path);
    try_path(search, "%s" DEBUG_ROOT "%s", root, path);
    try_path(search, "%s%.*s.debug/%s", root, folder, path, name);
    if (starts_with(path, "/usr/lib/"))
        try_path(search, "%s" DEBUG_ROOT "%s", root, path + strlen("/usr"));
}

static void try_symbol_dirs(struct search *search, u32 key)
{
    SCOPED_TEXT path = text_empty(search->locator->context);
    for (u32 at = 0;
         !is_complete(search) && symbol_dirs_next(search->locator->symbol_dirs, key, &at, &path);)
        try_path(search, "%s", text_string(&path));
}

static void try_debuginfod(struct search *search, enum debuginfod_file file)
{
    SCOPED_TEXT path = text_empty(search->locator->context);
    if (debuginfod_fetch(search->locator->debuginfod, file, &search->wanted,
                         search->binary->shown_name, &path))
        try_path(search, "%s", text_string(&path));
}

// The places that cost more to look in. Only a build-id can vouch for a file there.
static void try_far_places(struct search *search)
{
    const struct image_files *files = &search->result.files;
    const struct binary_identity *identity = &search->binary->identity;
    if (!search->wanted.size)
        return;
    try_symbol_dirs(search, symbol_key_of_build(&search->wanted));
    if (identity->kind == BINARY_MODULE && !files->symbols)
        try_symbol_dirs(search, symbol_key_of_module(identity->path));
    if (!files->code && !binary_is_kernel_code(search->binary))
        try_debuginfod(search, DEBUGINFOD_CODE);
    if (!files->symbols && !(files->code && identity->kind == BINARY_VDSO))
        try_debuginfod(search, DEBUGINFOD_DEBUG);
}

static enum standing weigh(const struct search *search, const char *path)
{
    const struct locator *locator = search->locator;
    return standing_of(locator->context, &locator->provenance, &search->binary->identity, path);
}

// Takes a file that is known to be the mapped one, whatever build-id is listed for the path.
static bool try_mapped_file(struct search *search, const char *path)
{
    struct build_id listed = search->wanted;
    search->wanted = (struct build_id){0};
    try_path(search, "%s", path);
    if (!search->result.files.code)
        search->wanted = listed;
    return search->result.files.code;
}

static void find_mapped_file(struct search *search)
{
    const struct binary_identity *identity = &search->binary->identity;
    SCOPED_TEXT path = text_empty(search->locator->context);
    if (live_process_find(identity, &path) && try_mapped_file(search, text_string(&path)))
        return;
    u32 key = symbol_key_of_inode(identity->inode);
    for (u32 at = 0; symbol_dirs_next(search->locator->symbol_dirs, key, &at, &path);)
        if (weigh(search, text_string(&path)) >= STANDING_MAPPED &&
            try_mapped_file(search, text_string(&path)))
            return;
}

static bool has_build_id(struct context *context, const char *path, const struct build_id *build_id)
{
    int error;
    struct elf *elf = elf_open(context, path, &error);
    bool has = elf && build_id_equal(&elf->build_id, build_id);
    elf_close(elf);
    return has;
}

// Whether the recorded path leads, on this machine, to a file that is known not to be the mapped
// one. If a build-id is listed that is not that file's, the recorder found the right one.
static enum trouble_kind refute_path(const struct search *search)
{
    const char *path = search->binary->identity.path;
    enum standing standing = weigh(search, path);
    if (standing == STANDING_OTHER &&
        (!search->wanted.size || has_build_id(search->locator->context, path, &search->wanted)))
        return TROUBLE_OTHER_FILE;
    return standing == STANDING_NEWER && !search->wanted.size ? TROUBLE_REPLACED : TROUBLE_NONE;
}

// The answer is the whole recording's, so it is the same whenever it is asked for.
static bool has_rival(struct locator *locator, const struct binary_identity *identity)
{
    if (!locator->recording->main_file)
        return identity->has_rival;
    pthread_mutex_lock(&locator->rivals_lock);
    if (!locator->has_sought_rivals)
        rivals_note_all(&locator->rivals, locator->recording);
    locator->has_sought_rivals = true;
    pthread_mutex_unlock(&locator->rivals_lock);
    return rivals_share(&locator->rivals, identity->path);
}

// Adopts the mapped file if its inode can be found. Otherwise returns why the path and the listed
// build-id must not be relied on, if there is a reason.
static enum trouble_kind settle_by_inode(struct search *search)
{
    struct locator *locator = search->locator;
    const struct binary_identity *identity = &search->binary->identity;
    SCOPED_TEXT buffer = text_empty(locator->context);
    text_format(&buffer, "%s%s", locator->root, identity->path);
    const char *path = text_string(&buffer);
    enum standing standing = weigh(search, path);
    if (standing == STANDING_UNTOUCHED)
        try_mapped_file(search, path);
    else if (standing >= STANDING_ALIKE)
        try_path(search, "%s", path); // it may have been overwritten, so the listed id has a say
    else
        find_mapped_file(search);
    if (search->result.files.code)
        return TROUBLE_NONE;
    enum trouble_kind refuted = refute_path(search);
    if (refuted) {
        search->wanted = (struct build_id){0};
        return *locator->root ? TROUBLE_NONE : refuted; // the user vouches for what symfs holds
    }
    bool has_lead = search->wanted.size || access(path, F_OK) == 0;
    return has_lead && has_rival(locator, identity) ? TROUBLE_AMBIGUOUS : TROUBLE_NONE;
}

// "PATH (deleted)" says that the file at PATH is another one, though perhaps of the same build.
static void try_recorded_path(struct search *search, struct text *path)
{
    struct search_result *result = &search->result;
    const char *root = search->locator->root;
    if (!result->files.code)
        result->trouble = try_path(search, "%s%s", root, text_string(path));
    if (!ends_with(text_string(path), DELETED_SUFFIX))
        return;
    result->trouble.kind = starts_with(text_string(path), "/memfd:") && !search->wanted.size
                               ? TROUBLE_NO_FILE
                               : TROUBLE_DELETED;
    path->length = search->wanted.size ? path->length - strlen(DELETED_SUFFIX) : 0;
    if (path->length && !result->files.code)
        try_path(search, "%s%s", root, text_string(path));
}

struct search_result search_files(struct locator *locator, const struct binary *binary,
                                  struct elf *own_code)
{
    const struct binary_identity *identity = &binary->identity;
    struct search search = {.locator = locator, .binary = binary, .wanted = identity->build_id};
    struct search_result *result = &search.result;
    bool is_a_path = *identity->path == '/';
    if (is_a_path && identity->inode && (result->trouble.kind = settle_by_inode(&search)))
        return *result;
    result->trouble.kind = identity->kind == BINARY_VDSO     ? TROUBLE_NO_VDSO
                           : identity->kind == BINARY_MODULE ? TROUBLE_MISSING
                                                             : TROUBLE_NO_FILE;
    if (own_code)
        adopt(&search, own_code);
    SCOPED_TEXT path = text_empty(locator->context), live = text_empty(locator->context);
    if (is_a_path) {
        text_add(&path, identity->path);
        try_recorded_path(&search, &path);
    }
    try_build_id_places(&search);
    if (!result->files.code && search.wanted.size && live_process_find(identity, &live))
        try_path(&search, "%s", text_string(&live));
    if (path.length)
        try_places_near(&search, text_string(&path));
    try_far_places(&search);
    result->trouble.wanted = search.wanted;
    return *result;
}

struct build_id search_build_id(struct locator *locator, const struct binary *binary,
                                struct trouble *trouble)
{
    const struct binary_identity *identity = &binary->identity;
    struct search search = {locator, binary, identity->build_id, .wants_only_code = true};
    bool is_a_path = *identity->path == '/';
    if (is_a_path && identity->inode && (trouble->kind = settle_by_inode(&search)))
        return (struct build_id){0};
    SCOPED_TEXT path = text_empty(locator->context);
    text_add(&path, identity->path);
    search.result.trouble.kind = TROUBLE_NO_FILE;
    if (is_a_path && !search.wanted.size)
        try_recorded_path(&search, &path);
    if (!search.result.files.code)
        *trouble = search.result.trouble;
    image_files_close(&search.result.files);
    return search.wanted;
}

struct image_files search_by_build_id(struct locator *locator, const struct binary *binary)
{
    struct search search = {locator, binary, binary->identity.build_id};
    try_build_id_places(&search);
    try_far_places(&search);
    return search.result.files;
}
