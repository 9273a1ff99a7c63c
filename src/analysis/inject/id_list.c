#include "analysis/inject/id_list.h"

#include "base/context.h"
#include "perfdata/compose.h"

struct id_list id_list_empty(struct recording *original, struct writer *writer, bool is_pipe)
{
    return (struct id_list){original, writer, is_pipe, text_empty(original->context)};
}

void id_list_free(struct id_list *list)
{
    text_free(&list->entries);
    string_table_free(list->original->context, &list->paths);
    vec_free(list->original->context, &list->claims);
}

static bool add_entry(struct id_list *list, enum cpu_mode mode, const struct build_id_record *entry)
{
    compose_build_id((struct encoder){&list->entries, list->original->swap},
                     list->is_pipe ? RECORD_BUILD_ID : 0, mode, entry);
    return !list->is_pipe || writer_add(list->writer, &list->entries);
}

static bool add_claim(struct id_list *list, u32 number)
{
    const struct path_claim *claim = &list->claims.items[number];
    const char *path = string_table_get(&list->paths, number);
    return !claim->build_id.size || claim->is_withdrawn ||
           add_entry(list, claim->is_kernel ? MODE_KERNEL : MODE_USER,
                     &(struct build_id_record){-1, claim->build_id, {path, strlen(path)}});
}

bool id_list_inherit(struct id_list *list, const struct record *entry)
{
    struct build_id_record parsed;
    return !build_id_record_parse(entry, &parsed) || add_entry(list, record_mode(entry), &parsed);
}

static void contest(struct id_list *list, struct path_claim *claim, const char *path)
{
    SCOPED_TEXT shown = text_empty(list->original->context);
    text_add_printable(&shown, path, strlen(path));
    context_warn(list->original->context,
                 "%s was more than one file, and not all can be identified; %s",
                 text_string(&shown),
                 list->is_pipe ? "the build-id that was listed for it is that of the first"
                               : "no build-id is listed for it (-B marks each map instead)");
    claim->is_withdrawn = !list->is_pipe;
}

bool id_list_claim(struct id_list *list, const char *path, struct build_id build_id, bool is_kernel)
{
    struct context *context = list->original->context;
    u32 number = vec_reserve(context, &list->claims, 1)
                     ? string_table_add(context, &list->paths, path, strlen(path))
                     : NO_ID;
    if (number == NO_ID)
        return false;
    struct path_claim *claim = &list->claims.items[number];
    if (number == list->claims.count) {
        *claim = (struct path_claim){build_id, is_kernel};
        list->claims.count++;
        return !list->is_pipe || add_claim(list, number);
    }
    if (claim->build_id.size && !build_id.size)
        contest(list, claim, path);
    return !claim->is_withdrawn && build_id_equal(&claim->build_id, &build_id);
}

bool id_list_finish(struct id_list *list)
{
    if (list->is_pipe)
        return true;
    for (u32 number = 0; number < list->claims.count; number++)
        add_claim(list, number);
    return writer_set_feature(list->writer, FEATURE_BUILD_ID, &list->entries);
}
