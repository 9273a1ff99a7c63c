#include "analysis/inject/generated_code.h"

#include "base/context.h"
#include "base/hash.h"
#include "base/output_file.h"

#include <inttypes.h>

void generated_files_free(struct context *context, struct generated_files *files)
{
    vec_free(context, &files->written);
    id_table_free(context, &files->by_path);
}

static void add_beside(struct text *path, const char *neighbour, const char *name)
{
    text_append(path, neighbour, (size_t)(base_name(neighbour) - neighbour));
    text_add(path, name);
}

static const struct written_function *find(const struct generated_files *files, u64 path_hash)
{
    id_table_for_each_match (id, &files->by_path, path_hash)
        if (files->written.items[id].path_hash == path_hash)
            return &files->written.items[id];
    return NULL;
}

// The folder is often another user's, so a link that lies in wait under the name is not followed.
static bool write_file(struct context *context, const char *path, const struct jitdump *dump,
                       const struct jitdump_function *function, struct build_id *build_id)
{
    struct output_file file;
    struct output_file_options options = {.mode = 0644, .replaces_links = true};
    bool is_written = output_file_open(&file, context, path, &options) &&
                      jitdump_append_elf(dump, function, &file.output.buffer, build_id) &&
                      output_file_commit(&file);
    output_file_close(&file);
    return is_written;
}

bool generated_files_get(struct generated_files *files, const struct jit_runtime *runtime,
                         const struct jitdump_function *function, struct text *path,
                         struct build_id *build_id)
{
    struct context *context = path->context;
    SCOPED_TEXT name = text_empty(context), here = text_empty(context);
    const struct written_function *known;
    struct written_function added = {.offset = function->offset};
    // Not every runtime gives each function an index of its own.
    bool is_taken = false;
    do {
        name.length = here.length = 0;
        text_format(&name, "jitted-%" PRIu32 "-%" PRIu64, function->pid, function->index);
        if (is_taken)
            text_format(&name, "-%" PRIu64, function->offset);
        text_add(&name, ".so");
        add_beside(&here, jitdump_path(runtime->dump), text_string(&name));
        added.path_hash = hash_text(text_string(&here));
        known = find(files, added.path_hash);
        is_taken = !is_taken && known && known->offset != function->offset;
    } while (is_taken);
    add_beside(path, runtime->code->identity.path, text_string(&name));
    if (!known &&
        !(write_file(context, text_string(&here), runtime->dump, function, &added.build_id) &&
          vec_push(context, &files->written, added) &&
          id_table_add(context, &files->by_path, (u32)added.path_hash,
                       (u32)files->written.count - 1)))
        return false;
    *build_id = known ? known->build_id : added.build_id;
    return !context_failed(context);
}
