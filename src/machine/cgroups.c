#include "machine/cgroups.h"

#include "base/hash.h"

void cgroups_init(struct cgroups *cgroups, struct context *context)
{
    *cgroups = (struct cgroups){.context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    cgroups->all.kind = cgroups->by_id.kind = cgroups->paths.kind = MEMORY_MACHINE;
}

void cgroups_free(struct cgroups *cgroups)
{
    vec_free(cgroups->context, &cgroups->all);
    id_table_free(cgroups->context, &cgroups->by_id);
    arena_free(cgroups->context, &cgroups->paths);
    pthread_mutex_destroy(&cgroups->lock);
}

static const struct cgroup *find(const struct cgroups *cgroups, u64 id)
{
    id_table_for_each_match (at, &cgroups->by_id, hash_pair(id, 0))
        if (cgroups->all.items[at].id == id)
            return &cgroups->all.items[at];
    return NULL;
}

static bool add(struct cgroups *cgroups, struct cgroup cgroup, struct record_text path)
{
    struct context *context = cgroups->context;
    SCOPED_TEXT printable = text_empty(context);
    text_add_recorded(&printable, path);
    cgroup.path =
        arena_copy_text(context, &cgroups->paths, text_string(&printable), printable.length);
    return cgroup.path && vec_push(context, &cgroups->all, cgroup) &&
           id_table_add(context, &cgroups->by_id, hash_pair(cgroup.id, 0),
                        (u32)cgroups->all.count - 1);
}

bool cgroups_apply(struct cgroups *cgroups, const struct record *record, u64 sample_number)
{
    struct cursor body = record_body(record);
    u64 id = cursor_u64(&body);
    if (body.overrun)
        return false;
    pthread_mutex_lock(&cgroups->lock);
    bool is_listed =
        find(cgroups, id) || add(cgroups, (struct cgroup){id, sample_number}, record_text_at(body));
    pthread_mutex_unlock(&cgroups->lock);
    return is_listed;
}

const char *cgroups_path(struct cgroups *cgroups, u64 id, u64 sample_number)
{
    pthread_mutex_lock(&cgroups->lock);
    const struct cgroup *cgroup = find(cgroups, id);
    const char *path = cgroup && cgroup->since <= sample_number ? cgroup->path : NULL;
    pthread_mutex_unlock(&cgroups->lock);
    return path;
}
