// Finds the word that a mistyped one was meant to be. Show it each valid word, then read `best`.
#pragma once

#include "base/basics.h"

struct suggestion {
    const char *best; // the nearest candidate, the first of equals; null if none is near enough
    const char *word;
    size_t length;
    unsigned distance;
};

// `word` need not end in a NUL, and must outlive the search.
struct suggestion suggestion_for(const char *word, size_t length);
void suggestion_consider(struct suggestion *suggestion, const char *candidate);
