#include "analysis/layout.h"

#include "base/context.h"

#define DEFAULT_SORT "comm,dso,symbol"

static bool has_column(const struct column_list *list, const struct column *column)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->columns[i] == column)
            return true;
    return false;
}

static void add_column(struct column_list *list, const struct column *column)
{
    if (!has_column(list, column))
        list->columns[list->count++] = column;
}

static void add_columns(struct column_list *list, const struct column_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_column(list, more->columns[i]);
}

// `joined` gets the columns that follow another within braces.
static bool add_named(struct context *context, struct column_list *list, const char *names,
                      const char *option, struct column_list *joined)
{
    bool is_in_braces = false;
    for (size_t length; names && *names; names += length) {
        length = 1;
        if (strchr("+, {}", *names)) {
            is_in_braces &= *names != '}';
            continue;
        }
        const struct column *column =
            column_find(context, names, length = strcspn(names, ", {}"), option);
        if (!column)
            return false;
        add_column(list, column);
        if (is_in_braces)
            add_column(joined, column);
        is_in_braces = strcspn(names, "}") < strcspn(names, "{");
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

static void make_levels(struct layout *layout, const struct column_list *joined)
{
    struct column_list shown = {0};
    for (size_t i = 0; i < layout->shown.count; i++)
        if (!column_is_key(layout->shown.columns[i]))
            add_column(&shown, layout->shown.columns[i]);
    for (size_t i = 0; i < layout->sorted.count; i++) {
        const struct column *column = layout->sorted.columns[i];
        if (!column_is_key(column))
            continue;
        layout->level_count += layout->is_hierarchy && !has_column(joined, column);
        layout->is_hierarchy = true;
        layout->sorted_levels[i] = layout->shown_levels[shown.count] =
            (u8)(layout->level_count - 1);
        add_column(&shown, column);
    }
    layout->shown = shown;
}

static void sum_details(struct layout *layout)
{
    for (size_t i = 0; i < layout->sorted.count; i++)
        for (unsigned level = layout->sorted_levels[i]; level < layout->level_count; level++)
            layout->level_details[level] |= layout->sorted.columns[i]->details;
    layout->details = layout->level_details[layout->level_count - 1];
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
    struct column_list keys = {0}, fields = {0}, joined = {0};
    if (!add_named(context, &keys,
                   has_exact_sort || (has_exact_fields && !options->sort) ? NULL : DEFAULT_SORT, "",
                   &joined) ||
        !add_named(context, &keys, options->sort, "--sort", &joined) ||
        !add_named(context, &fields, options->fields, "--fields", &joined))
        return false;
    if (options->shows_parent)
        add_column(&keys, column_named("parent"));

    *layout = (struct layout){
        .sums_children = options->sums_children,
        .has_self_column = options->sums_children && !has_exact_fields && !options->is_hierarchy,
        .level_count = 1,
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
    if (options->is_hierarchy)
        make_levels(layout, &joined);
    if (options->is_verbose) {
        make_verbose(&layout->shown);
        make_verbose(&layout->sorted);
    }
    sum_details(layout);
    return layout->shown.count ||
           context_fail(context, FAILURE_USAGE, "--fields: the list is empty");
}
