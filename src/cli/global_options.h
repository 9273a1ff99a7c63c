// The options that come before the command.
#pragma once

#include "cli/session.h"

struct global_options {
    struct session_options session;
    bool wants_help, wants_version;
};

extern const struct option_group global_option_groups[];

// How many of the words are options, ours or perf's, that come before the command.
int global_options_count(int count, char *const *words);

MUST_CHECK bool global_options_parse(int count, char *const *words, struct global_options *options,
                                     struct option_error *error);
