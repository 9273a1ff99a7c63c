#include "support.h"

#include "base/window.h"

static void strings_cross_the_edge_of_the_window(void **state)
{
    struct spool *spool = spool_create(*state, SPOOL_PREFER_MEMORY);
    assert_true(spool_append(spool, "first string\0unended", 20));
    struct window window = window_over(spool_region(spool), 4, false);
    SCOPED_TEXT text = text_empty(*state);
    window_append_string(&window, 0, SIZE_MAX, &text);
    window_append_string(&window, 13, SIZE_MAX, &text);
    window_append_string(&window, 6, 3, &text);
    window_append_string(&window, 99, SIZE_MAX, &text);
    assert_string_equal(text_string(&text), "first stringunendedstr");
    window_release(&window);
    spool_destroy(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CONTEXT(strings_cross_the_edge_of_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
