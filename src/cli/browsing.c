#include "cli/browsing.h"

#include "tui/screen.h"

#include <unistd.h>

#define STRING(member) OPTION_STRING(struct browsing_settings, member)

const struct option_row browsing_option_rows[] = {
    {"tui", 0, NULL, "Open the browser (default on a terminal)",
     OPTION_TRISTATE(struct browsing_settings, browser)},
    {"stdio", 0, NULL, "Write the report as text instead",
     OPTION_CALLBACK(struct browsing_settings, browser, option_turn_off)},
    {"source", 0, NULL, "Annotate with source (default)",
     OPTION_TRISTATE(struct browsing_settings, source)},
    {"prefix", 0, "DIR", "Look for source under this directory", STRING(annotation.prefix)},
    {"prefix-strip", 0, "N", "With --prefix, drop the first N folders of each path",
     OPTION_UNSIGNED(struct browsing_settings, annotation.prefix_strip)},
    {"disassembler-style", 'M', "STYLE", "As objdump's -M, such as intel",
     STRING(annotation.disassembler.style)},
    {"objdump", 0, "PROGRAM", "Decode everything with this objdump",
     STRING(annotation.disassembler.objdump)},
    {0},
};

// Null unless an option asks for what only text has.
static const char *reason_for_text(const struct report_options *report)
{
    if (report->has_header)
        return "--header is for text";
    if (report->table.separator || report->table.is_quiet)
        return "--field-separator and --quiet are for text";
    if (report->graph.style == GRAPH_FLAT || report->graph.style == GRAPH_FOLDED)
        return "flat and folded graphs are for text";
    return NULL;
}

bool browse_if_wanted(struct session *session, const struct browsing_settings *settings,
                      const struct analysis *analysis, const struct report_options *report)
{
    // The program that pipes a recording to us is likely to be using the terminal too.
    if (!tristate_or(settings->browser, isatty(STDIN_FILENO)))
        return false;
    const char *obstacle = reason_for_text(report);
    obstacle = obstacle ? obstacle : screen_obstacle();
    if (obstacle && settings->browser == TRISTATE_ON)
        return !context_fail(session->context, FAILURE_USAGE, "--tui: %s", obstacle);
    if (obstacle)
        return false;
    if (settings->annotation.prefix_strip && !settings->annotation.prefix)
        return !context_fail(session->context, FAILURE_USAGE, "--prefix-strip needs --prefix");

    struct annotation_options annotation = settings->annotation;
    annotation.hides_source = settings->source == TRISTATE_OFF;
    annotation.symfs = analysis->options.search.symfs;
    progress_stop(&session->bar);
    browser_run(analysis->recording, &analysis->options,
                &(struct browser_options){report, &annotation, session->output.use_colour});
    return true;
}
