// Rows that have call graphs wait in a chunk, so that one pass over the stacks serves them all. As
// a rule the whole report is one chunk.
#include "output/report.h"

#include "base/context.h"

#include <inttypes.h>

// What a waiting row costs, besides its own bytes.
#define ROW_OVERHEAD 128

struct waiting_row {
    struct row row;
    bool has_graph;
};

struct report {
    struct context *context;
    const struct recording *recording;
    struct output *output;
    struct rows *rows;
    struct table_writer tables;
    u32 next_table;
    struct graph_options graph;
    struct graph_writer graphs;

    VEC(struct waiting_row) waiting;
    struct arena copies;
    struct paths *paths; // of the waiting rows; null if there are none
};

static u64 leader_period(const struct report *report, u32 table)
{
    return rows_total(report->rows, report->rows->tables.items[table].events.items[0]).period;
}

// Ends the table in hand, and begins each one up to `table`; those between have no rows.
static void move_to_table(struct report *report, u32 table)
{
    for (; report->next_table <= table; report->next_table++) {
        table_end(&report->tables);
        text_add(&report->output->buffer, report->next_table ? "\n\n" : "");
        if (report->next_table < report->rows->tables.count)
            table_begin(&report->tables, report->recording, report->next_table);
    }
}

static bool write_row(struct report *report, const struct row *row)
{
    move_to_table(report, row->table);
    table_append_row(&report->tables, row);
    return output_flush_if_full(report->output);
}

static void drop_waiting(struct report *report)
{
    paths_destroy(report->paths);
    report->paths = NULL;
    vec_free(report->context, &report->waiting);
    arena_free(report->context, &report->copies);
}

static bool write_waiting(struct report *report)
{
    u64 least = UINT64_MAX;
    vec_for_each (waiting, &report->waiting)
        least = MIN(least,
                    graph_least_period(&report->graph, leader_period(report, waiting->row.table)));
    bool is_fine = !report->paths || paths_gather(report->paths, least);
    u32 number = 0;
    for (size_t i = 0; is_fine && i < report->waiting.count; i++) {
        const struct row *row = &report->waiting.items[i].row;
        is_fine = write_row(report, row) && (!report->waiting.items[i].has_graph ||
                                             graph_write(&report->graphs, report->paths, number++,
                                                         row_weight(report->rows, row->figures),
                                                         leader_period(report, row->table)));
    }
    drop_waiting(report);
    return is_fine;
}

static const void *copy_bytes(struct report *report, const void *bytes, size_t size)
{
    void *copy = arena_alloc(report->context, &report->copies, size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static bool take_row(struct report *report, struct row row)
{
    const struct table *table = &report->rows->tables.items[row.table];
    u64 weight = row_weight(report->rows, row.figures);
    bool has_graph = report->graph.style != GRAPH_NONE && weight &&
                     row.level + 1 == report->rows->layout->level_count &&
                     weight >= graph_least_period(&report->graph, leader_period(report, row.table));
    if (!has_graph && !report->paths)
        return write_row(report, &row);
    row.figures = copy_bytes(report, row.figures, table->events.count * FIGURE_COUNT * sizeof(u64));
    row.cells = copy_bytes(report, row.cells, row.cells_size);
    row.key = copy_bytes(report, row.key, row.key_size);
    if (!report->paths)
        report->paths = paths_create(report->rows, report->graph.key);
    if (context_failed(report->context) || (has_graph && !paths_add_row(report->paths, &row)) ||
        !vec_push(report->context, &report->waiting, (struct waiting_row){row, has_graph}))
        return false;
    // Rows that are sorted by weight have no graph after the first that has none.
    const struct column *first = report->rows->layout->sorted.columns[0];
    bool is_past_graphs = !has_graph && !report->rows->layout->is_hierarchy &&
                          first->is_percentage &&
                          (first->figure == FIGURE_CHILDREN) == report->rows->layout->sums_children;
    size_t size = report->copies.size + report->waiting.count * ROW_OVERHEAD;
    return (!is_past_graphs && size < context_share(report->context, 10, SIZE_MAX)) ||
           write_waiting(report);
}

static void write_tables(struct report *report, const struct report_options *options)
{
    struct text *text = &report->output->buffer;
    if (!options->table.is_quiet && !options->has_header)
        text_add(text, "# To display the perf.data header info, please use "
                       "--header/--header-only options.\n#\n");
    table_append_hidden_columns(&report->tables);
    if (!options->table.is_quiet)
        text_format(text, "#\n# Total Lost Samples: %" PRIu64 "\n#\n",
                    report->rows->profile->lost_samples);
    struct row row;
    while (rows_next(report->rows, &row) && take_row(report, row))
        continue;
    if (!context_failed(report->context) && write_waiting(report))
        move_to_table(report, (u32)report->rows->tables.count);
    drop_waiting(report);
    graph_writer_free(&report->graphs);
}

bool report_plan(const struct recording *recording, const struct report_options *options,
                 struct layout *layout, struct graph_options *graph,
                 struct profile_options *collecting)
{
    bool has_chains = recording_sample_fields(recording) & (SAMPLE_CALLCHAIN | SAMPLE_STACK_USER);
    struct layout_options columns = options->layout;
    columns.sums_children &= has_chains;
    columns.shows_parent = options->parent_pattern || options->requires_parent;
    if (!layout_plan(recording->context, &columns, layout))
        return false;
    if (has_chains && !layout->sums_children && layout_shows(layout, "overhead_children"))
        return context_fail(recording->context, FAILURE_USAGE,
                            "overhead_children cannot be shown with --no-children");
    *graph = options->graph;
    if (!has_chains &&
        (layout->details & DETAIL_PARENT || (options->demands_graph && graph->style)))
        return context_fail(recording->context, FAILURE_USAGE,
                            "%s has no call chains to show; record it with `perf record -g`",
                            recording->name);
    if (!has_chains)
        graph->style = GRAPH_NONE;
    *collecting = (struct profile_options){
        .details = layout->details,
        .chain_details = (layout->sums_children ? layout->details | DETAIL_DSO : 0) |
                         (graph->style == GRAPH_NONE ? 0 : path_details(graph->key)),
        .starts_with_callers = options->order == ORDER_USUAL
                                   ? layout->sums_children
                                   : options->order == ORDER_CALLERS_FIRST,
        .shows_paths = columns.is_verbose,
        .time_quantum = options->time_quantum,
        .parent_pattern = options->parent_pattern ? options->parent_pattern : DEFAULT_PARENT,
        .requires_parent = options->requires_parent,
    };
    return true;
}

static bool has_shown_samples(const struct profile *profile)
{
    vec_for_each (totals, &profile->totals)
        if (totals->shown.count)
            return true;
    return false;
}

bool report_check_samples(const struct rows *rows, const struct recording *recording)
{
    if (!rows->tables.count)
        context_warn(recording->context, "%s has no samples%s", recording->name,
                     rows->profile->filter.has_moment_terms ? " at those times and CPUs" : "");
    else if (!has_shown_samples(rows->profile))
        context_warn(recording->context,
                     "%s: no sample passes the filters; --dsos and --symbols test only where a "
                     "sample fell, not its callers",
                     recording->name);
    return rows->tables.count;
}

bool report_write(struct recording *recording, const struct analysis_options *analysis,
                  const struct report_options *options, struct output *output)
{
    struct context *context = recording->context;
    struct report report = {.context = context, .recording = recording, .output = output};
    struct layout layout;
    struct profile_options collecting;
    if (!report_plan(recording, options, &layout, &report.graph, &collecting))
        return false;
    struct profile *profile = profile_collect(recording, analysis, &collecting);
    struct rows_options summing = {
        .grouping = options->grouping,
        .is_relative = options->is_relative,
        .least_percentage = options->percent_limit,
        .orders_by_depth = layout.sums_children && report.graph.style != GRAPH_NONE,
        .starts_with_callers = collecting.starts_with_callers,
    };
    if (profile && (report.rows = rows_create(profile, recording, &layout, &summing))) {
        report.tables = (struct table_writer){report.rows, &options->table, output};
        report.graphs = (struct graph_writer){
            &report.graph, &profile->places, output, layout.starts_with_symbol,
            options->table.separator ? options->table.separator : ";"};
        report.copies.kind = report.waiting.kind = MEMORY_TABLES;
        if (report_check_samples(report.rows, recording))
            write_tables(&report, options);
    }
    rows_destroy(report.rows);
    profile_destroy(profile);
    return !context_failed(context);
}
