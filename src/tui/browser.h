// `report` on a terminal. docs/browser.md describes it.
#pragma once

#include "analysis/annotation.h"
#include "output/report.h"

struct browser_options {
    const struct report_options *report; // the first view
    const struct annotation_options *annotation;
    bool uses_colour;
};

// Takes over the terminal until the user leaves. screen_obstacle() must have found none.
void browser_run(struct recording *recording, const struct analysis_options *analysis,
                 const struct browser_options *options);
