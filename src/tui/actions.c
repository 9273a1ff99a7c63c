#include "tui/actions.h"

#include "base/output_file.h"
#include "tui/panes.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TASK_DETAILS (DETAIL_COMM | DETAIL_THREAD | DETAIL_PROCESS)
#define MOST_CHOICES 16

static void tell(struct browser *browser, const char *title, const char *message)
{
    dialog_tell(browser_backdrop(browser), title, message);
}

// Changes the view or the zoom. A zoom keeps the cursor on its row, if that is still there.
static void change(struct browser *browser, const struct report_options *options,
                   const struct zoom *zoom)
{
    struct study *study = &browser->study;
    struct subject subject = browser_subject(browser);
    SCOPED_TEXT key = text_empty(study->context);
    struct row row;
    if (zoom && subject.exists && outline_row(&browser->outline, subject.row, &row))
        text_append(&key, row.key, row.key_size);
    if (!(zoom ? study_set_zoom(study, zoom) : study_set_view(study, options)) ||
        !outline_load(&browser->outline))
        return;
    memset(browser->view.widths, 0, sizeof browser->view.widths);
    browser->view.keys_skipped = zoom ? browser->view.keys_skipped : 0;
    browser_relist(browser, (struct line){outline_find_key(&browser->outline, &key)});
}

static bool try_view(struct browser *browser, const struct report_options *options)
{
    SCOPED_TEXT reason = text_empty(browser->study.context);
    bool is_allowed = study_allows(&browser->study, options, &reason);
    if (is_allowed)
        change(browser, options, NULL);
    else
        tell(browser, "No such view", text_string(&reason));
    return is_allowed;
}

static void aim_at_task(const struct study *study, const struct subject *subject, struct zoom *zoom)
{
    const struct circumstances *row = &subject->key.circumstances;
    zoom->task_detail = subject->details & DETAIL_THREAD    ? DETAIL_THREAD
                        : subject->details & DETAIL_PROCESS ? DETAIL_PROCESS
                                                            : DETAIL_COMM;
    bool is_comm = zoom->task_detail == DETAIL_COMM;
    zoom->task_id = is_comm                              ? 0
                    : zoom->task_detail == DETAIL_THREAD ? row->thread->tid
                                                         : row->thread->pid;
    snprintf(zoom->task_name, sizeof zoom->task_name, "%s",
             is_comm ? places_string(&study->profile->places, row->comm) : row->thread->name);
}

static void toggle_task_zoom(struct browser *browser, const struct subject *subject)
{
    struct zoom zoom = browser->study.zoom;
    if (!zoom.task_detail && !(subject->details & TASK_DETAILS)) {
        tell(browser, "No thread", "This row is of no one thread. Press o for a view by thread.");
        return;
    }
    if (zoom.task_detail)
        zoom.task_detail = 0;
    else
        aim_at_task(&browser->study, subject, &zoom);
    browser->zoomed_code_last = !zoom.task_detail;
    change(browser, NULL, &zoom);
}

static void toggle_code_zoom(struct browser *browser, const struct subject *subject, bool to_kernel)
{
    struct zoom zoom = browser->study.zoom;
    bool zooms_in = to_kernel ? !zoom.is_in_kernel : !zoom_is_on_code(&zoom);
    if (zooms_in && !to_kernel && !subject->origin) {
        tell(browser, "No binary", "This row is of no one binary. Press o for a view by binary.");
        return;
    }
    zoom.is_in_kernel = zooms_in && to_kernel;
    snprintf(zoom.binary, sizeof zoom.binary, "%s",
             zooms_in && !to_kernel ? origin_binary_name(subject->origin) : "");
    browser->zoomed_code_last = zooms_in;
    change(browser, NULL, &zoom);
}

bool browser_zoom_out(struct browser *browser)
{
    struct zoom zoom = browser->study.zoom;
    if (zoom_is_on_code(&zoom) && (browser->zoomed_code_last || !zoom.task_detail)) {
        zoom.is_in_kernel = false;
        *zoom.binary = '\0';
    } else if (zoom.task_detail) {
        zoom.task_detail = 0;
    } else {
        return false;
    }
    change(browser, NULL, &zoom);
    return true;
}

struct menu {
    struct choice choices[MOST_CHOICES];
    size_t count;
};

static void offer(struct menu *menu, int key, const char *format, ...) PRINTF_LIKE(3, 4);

static void offer(struct menu *menu, int key, const char *format, ...)
{
    struct choice *choice = &menu->choices[menu->count++];
    va_list arguments;
    va_start(arguments, format);
    choice->key = key;
    vsnprintf(choice->label, sizeof choice->label, format, arguments);
    va_end(arguments);
}

static void ask_for_sort(struct browser *browser)
{
    struct report_options options = browser->study.options;
    struct entry_field *typed = browser->typed_sorts;
    typed += options.layout.sort == typed->text;
    snprintf(typed->text, sizeof typed->text, "%s", options.layout.sort ? options.layout.sort : "");
    if (!dialog_ask(browser_backdrop(browser), "Sort keys", typed, NULL) || !*typed->text)
        return;
    options.layout.sort = typed->text;
    options.layout.fields = NULL;
    try_view(browser, &options);
}

static const struct {
    int key;
    const char *label, *sort;
    u64 needed_fields;
} views[] = {
    {'s', "By symbol", "symbol"},
    {'d', "By binary", "dso"},
    {'c', "By command", "comm"},
    {'t', "By thread", "pid"},
    {'y', "By thread and symbol", "pid,dso,symbol"},
    {'u', "By CPU", "cpu", SAMPLE_CPU},
    {'l', "By source line", "srcline,symbol"},
};

static void choose_view(struct browser *browser)
{
    struct study *study = &browser->study;
    struct report_options options = study->options;
    u64 fields = recording_sample_fields(study->recording);
    struct menu menu = {0};
    offer(&menu, 'o', "As first opened");
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (!(views[i].needed_fields & ~fields))
            offer(&menu, views[i].key, "%s", views[i].label);
    offer(&menu, 'k', "By keys that you type, as for --sort");
    offer(&menu, 'T', options.layout.is_hierarchy ? "As a flat table" : "As a hierarchy");
    if (fields & (SAMPLE_CALLCHAIN | SAMPLE_STACK_USER))
        offer(&menu, 'x', options.layout.sums_children ? "Without children" : "With children");
    int key = dialog_choose(browser_backdrop(browser), "Views", menu.choices, menu.count);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (views[i].key != key)
            continue;
        options.layout.sort = views[i].sort;
        options.layout.fields = NULL;
        memset(options.table.widths, 0, sizeof options.table.widths);
        try_view(browser, &options);
    }
    if (key == 'o')
        try_view(browser, &browser->first_view);
    else if (key == 'k')
        ask_for_sort(browser);
    else if (key == 'T' || key == 'x')
        browser_act(browser, key);
}

static void ask_for_limit(struct browser *browser, const struct subject *subject)
{
    struct entry_field field = {0};
    if (!dialog_ask(browser_backdrop(browser), "Hide what is below this percentage", &field, NULL))
        return;
    char *end;
    double limit = strtod(field.text, &end);
    if (end[*end == '%'] || !(limit >= 0 && limit <= 100)) {
        tell(browser, "No such limit", "Give a number from 0 to 100.");
        return;
    }
    struct study *study = &browser->study;
    study->options.percent_limit = limit;
    study->options.graph.threshold = study->graph.threshold = MIN(study->graph.threshold, limit);
    outline_replant(&browser->outline);
    browser_relist(browser, subject->line);
}

static void save_lines(struct browser *browser)
{
    struct context *context = browser->study.context;
    char name[32], message[256];
    unsigned number = 0;
    do
        snprintf(name, sizeof name, "perf.hist.%u", number++);
    while (access(name, F_OK) == 0);
    if (access(".", W_OK) != 0) {
        snprintf(message, sizeof message, "Cannot write %s: %s.", name, error_text(errno));
        tell(browser, "Not saved", message);
        return;
    }
    struct output_file file;
    bool is_fine = output_file_open(&file, context, name,
                                    &(struct output_file_options){.keeps_existing = true});
    struct line line;
    for (u64 i = 0; is_fine && outline_line(&browser->outline, i, &line); i++) {
        table_view_append_line(&browser->view, line, &file.output.buffer);
        text_add_char(&file.output.buffer, '\n');
        is_fine = output_flush_if_full(&file.output);
    }
    is_fine = is_fine && output_file_commit(&file);
    output_file_close(&file);
    snprintf(message, sizeof message, "The table is in %s.", name);
    if (is_fine)
        tell(browser, "Saved", message);
}

static bool may_reread(struct browser *browser)
{
    if (!study_can_reread(&browser->study))
        tell(browser, "Not kept",
             "That takes a second reading, but the recording is piped or compressed.");
    return study_can_reread(&browser->study);
}

static void open_samples(struct browser *browser, const struct subject *subject)
{
    SCOPED_TEXT title = text_empty(browser->study.context);
    if (!subject->exists || !may_reread(browser))
        return;
    table_view_append_line(&browser->view, (struct line){subject->row}, &title);
    if (subject->details & ~(unsigned)SAMPLE_DETAILS)
        tell(browser, "No samples", "Samples cannot be picked by the keys of this view.");
    else
        show_samples(&browser->study, &subject->key, subject->details,
                     text_string(&title) + strspn(text_string(&title), " "));
}

static bool can_annotate(const struct subject *subject)
{
    return subject->has_function && subject->place.kind != PLACE_ADDRESS;
}

static bool open_pane(struct browser *browser, const struct subject *subject, int key)
{
    struct study *study = &browser->study;
    u32 table = study->table;
    if (key == 'a' && can_annotate(subject))
        show_annotation(study, subject->place);
    else if (key == 'a')
        tell(browser, "Cannot annotate", "There is no symbol on this line.");
    else if (key == 'f' && study->collected.chain_details)
        show_flame_graph(study);
    else if (key == 'f')
        tell(browser, "No call chains",
             "A flame graph needs a recording made with `perf record -g`, and a report that keeps "
             "its call graphs or its children.");
    else if (key == 'b' && subject->origin && subject->origin->binary)
        show_symbols(study, subject->origin);
    else if (key == 'b')
        tell(browser, "No binary", "There is no one binary on this line.");
    else if (key == 'M' && may_reread(browser))
        show_maps(study);
    else if (key == 'r')
        open_samples(browser, subject);
    else if (key == 'i')
        show_header(study);
    else if (key == 'w')
        show_warnings(browser_backdrop(browser));
    else
        return false;
    if (study->table != table)
        browser_relist(browser, (struct line){0});
    return true;
}

bool browser_act(struct browser *browser, int key)
{
    struct study *study = &browser->study;
    struct report_options options = study->options;
    struct subject subject = browser_subject(browser);
    switch (key) {
    case 't':
        toggle_task_zoom(browser, &subject);
        return true;
    case 'd':
    case 'k':
        toggle_code_zoom(browser, &subject, key == 'k');
        return true;
    case 'T':
    case 'x':
    case 'V':
        options.layout.is_hierarchy ^= key == 'T';
        options.layout.sums_children ^= key == 'x';
        options.layout.is_verbose ^= key == 'V';
        if (try_view(browser, &options) && key == 'x')
            browser->outline.direction =
                study->layout.sums_children ? TOWARD_CALLEES : TOWARD_CALLERS;
        return true;
    case 'o':
        choose_view(browser);
        return true;
    case 'F':
        study->options.is_relative = !study->options.is_relative;
        browser_relist(browser, subject.line);
        return true;
    case 'L':
        ask_for_limit(browser, &subject);
        return true;
    case 'P':
        save_lines(browser);
        return true;
    default:
        return open_pane(browser, &subject, key);
    }
}

static void offer_zooms(const struct study *study, const struct subject *subject, struct menu *menu)
{
    struct zoom zoom = study->zoom;
    if (!zoom.task_detail && subject->details & TASK_DETAILS)
        aim_at_task(study, subject, &zoom);
    if (zoom.task_detail)
        offer(menu, 't', "Zoom %s the %s %s", study->zoom.task_detail ? "out of" : "into",
              zoom.task_detail == DETAIL_COMM     ? "command"
              : zoom.task_detail == DETAIL_THREAD ? "thread"
                                                  : "process",
              zoom.task_name);
    if (*zoom.binary)
        offer(menu, 'd', "Zoom out of %s", zoom.binary);
    else if (subject->origin && !zoom.is_in_kernel)
        offer(menu, 'd', "Zoom into %s", origin_binary_name(subject->origin));
    offer(menu, 'k', "Zoom %s the kernel", zoom.is_in_kernel ? "out of" : "into");
}

void browser_offer_actions(struct browser *browser)
{
    struct study *study = &browser->study;
    struct subject subject = browser_subject(browser);
    struct menu menu = {0};
    if (can_annotate(&subject))
        offer(&menu, 'a', "Annotate %s", place_name(&study->profile->places, &subject.place, true));
    offer_zooms(study, &subject, &menu);
    if (subject.exists)
        offer(&menu, 'r', "Show samples of this row");
    if (subject.origin && subject.origin->binary)
        offer(&menu, 'b', "Browse the symbols of %s", origin_binary_name(subject.origin));
    offer(&menu, 'M', "Browse the maps");
    offer(&menu, 'f', "Show the flame graph");
    offer(&menu, 'o', "Change the view");
    offer(&menu, 'i', "Describe the recording");
    browser_act(browser, dialog_choose(browser_backdrop(browser), "", menu.choices, menu.count));
}
