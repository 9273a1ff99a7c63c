// The pass of inject that goes by time, and changes or adds records.
#pragma once

#include "analysis/inject/inject.h"

void rewrite_records(struct recording *recording, const struct analysis_options *analysis,
                     const struct inject_options *options, struct writer *writer);
