// Everything that is said on standard error. Nothing here needs memory from the budget.
#pragma once

#include "base/context.h"
#include "cli/progress.h"
#include "cli/resources.h"

enum exit_status {
    STATUS_SUCCESS,
    STATUS_FAILURE,
    STATUS_USAGE,
};

// Prints "perflite: " and one line, with its control characters escaped.
void print_problem(const char *format, ...) PRINTF_LIKE(1, 2);

void print_warnings(struct context *context);
// Prints why the context failed, if it did and that is worth a message.
void print_failure(const struct context *context, const struct memory_limit *limit,
                   const struct progress *progress);
void print_limit_too_small(const struct memory_limit *limit);
void print_resource_statistics(const struct context *context, const struct memory_limit *limit);
