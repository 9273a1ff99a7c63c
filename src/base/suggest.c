#include "base/suggest.h"

#define LONGEST_WORD 63
#define SHORTEST_PREFIX 3

static char fold(char character)
{
    if (character == '_')
        return '-';
    return character >= 'A' && character <= 'Z' ? (char)(character - 'A' + 'a') : character;
}

// Counts insertions, deletions, replacements and swaps of neighbours.
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    u8 cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (u8)(i + j);
                continue;
            }
            int least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = MIN(least, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = (u8)least;
        }
    }
    return cost[a_length][b_length];
}

static unsigned edits_allowed(size_t length)
{
    return (unsigned)MIN((length + 1) / 3, 3);
}

struct suggestion suggestion_for(const char *word, size_t length)
{
    return (struct suggestion){
        .word = word, .length = length, .distance = edits_allowed(length) + 2};
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t length = strlen(candidate);
    if (length > LONGEST_WORD || suggestion->length > LONGEST_WORD)
        return;
    unsigned allowed = edits_allowed(suggestion->length);
    unsigned distance = edit_distance(suggestion->word, suggestion->length, candidate, length);
    if (distance > allowed) {
        // A word that starts like the other is the last resort.
        size_t shared = MIN(length, suggestion->length);
        if (shared < SHORTEST_PREFIX || memcmp(candidate, suggestion->word, shared) != 0)
            return;
        distance = allowed + 1;
    }
    if (distance < suggestion->distance) {
        suggestion->distance = distance;
        suggestion->best = candidate;
    }
}
