#include "support.h"

#include "base/suggest.h"

static const char *nearest(const char *word)
{
    static const char *const keys[] = {"comm", "pid", "tid", "symbol", "overhead", "overhead_sys"};
    struct suggestion suggestion = suggestion_for(word, strcspn(word, ","));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        suggestion_consider(&suggestion, keys[i]);
    return suggestion.best;
}

static void slips_find_their_word(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"symbl", "symbol"},     {"symbool", "symbol"},
        {"smybol", "symbol"},    {"SYMBOL", "symbol"},
        {"ipd", "pid"},          {"xid", "pid"},
        {"over", "overhead"},    {"command", "comm"},
        {"conm,symbol", "comm"}, {"overhead-sys", "overhead_sys"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(nearest(cases[i][0]), cases[i][1]);
}

static void far_words_find_nothing(void **state)
{
    (void)state;
    char long_word[300] = {0};
    memset(long_word, 'x', sizeof long_word - 1);
    assert_null(nearest(long_word));
    assert_null(nearest("banana"));
    assert_null(nearest("x"));
    assert_null(nearest(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_find_their_word),
        cmocka_unit_test(far_words_find_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
