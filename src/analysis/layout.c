#include "analysis/layout.h"

#include "base/context.h"

#define DEFAULT_SORT "comm,dso,symbol"

static void add_column(struct column_list *list, const struct column *column)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->columns[i] == column)
            return;
    list->columns[list->count++] = column;
}

static void add_columns(struct column_list *list, const struct column_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_column(list, more->columns[i]);
}

static bool add_named(struct context *context, struct column_list *list, const char *names,
                      const char *option)
{
    for (size_t length; names && *(names += strspn(names, "+, ")); names += length) {
        const struct column *column =
            column_find(context, names, length = strcspn(names, ", "), option);
        if (!column)
            return false;
        add_column(list, column);
    }
    return true;
}

static void add_overheads(struct column_list *list, bool sums_children)
{
    if (sums_children)
        add_column(list, column_named("overhead_children"));
    add_column(list, column_named("overhead"));
}

static bool has_percentage(const struct column_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->columns[i]->is_percentage)
            return true;
    return false;
}

static void make_verbose(struct column_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->columns[i] == column_named("symbol"))
            list->columns[i] = &verbose_symbol_column;
}

bool layout_shows(const struct layout *layout, const char *column_name)
{
    for (size_t i = 0; i < layout->shown.count; i++)
        if (same_text(layout->shown.columns[i]->name, column_name))
            return true;
    return false;
}

bool layout_plan(struct context *context, const struct layout_options *options,
                 struct layout *layout)
{
    bool has_exact_fields = options->fields && *options->fields != '+';
    bool has_exact_sort = options->sort && *options->sort != '+';
    struct column_list keys = {0}, fields = {0};
    if (!add_named(context, &keys,
                   has_exact_sort || (has_exact_fields && !options->sort) ? NULL : DEFAULT_SORT,
                   "") ||
        !add_named(context, &keys, options->sort, "--sort") ||
        !add_named(context, &fields, options->fields, "--fields"))
        return false;
    if (options->shows_parent)
        add_column(&keys, column_named("parent"));

    *layout = (struct layout){
        .sums_children = options->sums_children,
        .has_self_column = options->sums_children && !has_exact_fields,
        .starts_with_symbol =
            !options->fields && has_exact_sort && starts_with(options->sort, "sym"),
    };
    if (!has_exact_fields) {
        add_overheads(&layout->shown, options->sums_children);
        if (options->shows_samples)
            add_column(&layout->shown, column_named("sample"));
        if (options->shows_period)
            add_column(&layout->shown, column_named("period"));
        if (!has_percentage(&keys))
            add_overheads(&layout->sorted, options->sums_children);
    }
    add_columns(&layout->shown, &fields);
    add_columns(&layout->shown, &keys);
    add_columns(&layout->sorted, &keys);
    add_columns(&layout->sorted, &layout->shown);
    if (options->is_verbose) {
        make_verbose(&layout->shown);
        make_verbose(&layout->sorted);
    }
    for (size_t i = 0; i < layout->sorted.count; i++)
        layout->details |= layout->sorted.columns[i]->details;
    return layout->shown.count ||
           context_fail(context, FAILURE_USAGE, "--fields: the list is empty");
}
