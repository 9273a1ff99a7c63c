// Packs the binaries that a recording hits as a tar archive, which unpacks into a build-id cache.
#pragma once

#include "base/output.h"
#include "resolve/pipeline.h"

MUST_CHECK bool archive_write(struct recording *recording, const struct analysis_options *analysis,
                              bool compresses, struct output *output);
