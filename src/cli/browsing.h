// Whether a report opens the terminal browser, and the options that only the browser has.
#pragma once

#include "cli/analysis.h"
#include "tui/browser.h"

struct browsing_settings {
    enum tristate browser;
    enum tristate source;
    struct annotation_options annotation;
};

// Their struct is browsing_settings.
extern const struct option_row browsing_option_rows[];

// Opens the browser if it was asked for, or suits the terminal and the report. False if the report
// should be written as text instead.
bool browse_if_wanted(struct session *session, const struct browsing_settings *settings,
                      const struct analysis *analysis, const struct report_options *report);
