// What the public handles share: a context of their own, the caller's options, and the passage of
// failures and warnings back to the caller.
#pragma once

#include "base/arena.h"
#include "base/context.h"
#include "library/public.h"
#include "resolve/pipeline.h"

struct handle {
    struct context context;
    size_t size;
    perflite_options options; // its strings are the caller's, and no longer valid
    struct analysis_options analysis;
    struct arena strings;
};

// A zeroed object of `size` bytes that begins with a handle. Null, with `status` set, on an error.
void *handle_create(size_t size, const perflite_options *given, perflite_status *status,
                    perflite_error *error);
void handle_destroy(struct handle *handle);

// Copies a caller's struct that begins with its size, which may be that of an older or a newer
// release. Returns what is wrong with it, or null.
const char *copy_sized(void *target, size_t size, const void *given);

// Each gives null for null, and if the context failed. A null pointer ends a list.
const char *copy_string(struct context *context, struct arena *arena, const char *text);
const char **copy_strings(struct context *context, struct arena *arena, const char *const *list);

// A printable copy that lasts as long as the handle. Null if the context failed.
const char *handle_keep_text(struct handle *handle, const char *text, size_t length);

// Passes on the warnings. No other thread may be running.
void handle_deliver_warnings(struct handle *handle);

// The context's failure, or PERFLITE_OK.
perflite_status handle_status(const struct handle *handle, perflite_error *error);
// Makes the handle usable again, once all that a failure may have left half done is destroyed.
void handle_recover(struct handle *handle);

// An error that has no context.
perflite_status refuse_call(perflite_error *error, const char *reason);
