#include "base/context.h"
#include "base/window.h"
#include "machine/search.h"

#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define LONGEST_PATH 4096

struct search {
    const struct locator *locator;
    struct build_id wanted; // the recorded one, or else that of the file at the path
    bool has_link;          // .gnu_debuglink names the debug file, and gives its checksum
    u32 link_checksum;
    char link[256];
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

// Gives the file each role that is still open and that it can play. Returns false only for an ELF
// file that is not the wanted one.
static bool try_path(struct search *search, const char *format, ...) PRINTF_LIKE(2, 3);
static bool try_path(struct search *search, const char *format, ...)
{
    struct image_files *files = &search->result.files;
    char path[LONGEST_PATH];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments), error;
    va_end(arguments);
    if ((files->code && files->symbols && files->debug) || length >= (int)sizeof path)
        return true;
    struct elf *elf = elf_open(search->locator->context, path, &error);
    if (!elf)
        return true;
    bool is_right = is_wanted(search, elf);
    if (is_right && !files->code && has_code(elf)) {
        files->code = elf;
        search->wanted = elf->build_id;
        read_link(search, elf);
    }
    if (is_right && !files->symbols && elf_section_of_type(elf, SHT_SYMTAB))
        files->symbols = elf;
    if (is_right && !files->debug && elf_section_named(elf, ".debug_info"))
        files->debug = elf;
    if (elf != files->code && elf != files->symbols && elf != files->debug)
        elf_close(elf);
    return is_right;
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

struct search_result search_files(const struct locator *locator,
                                  const struct binary_identity *identity)
{
    struct search search = {.locator = locator, .wanted = identity->build_id};
    const char *path = identity->path;
    bool is_a_path = *path == '/';
    if (is_a_path)
        search.result.has_met_other_build = !try_path(&search, "%s%s", locator->root, path);
    try_build_id_places(&search);
    if (is_a_path)
        try_places_near(&search, path);
    return search.result;
}
