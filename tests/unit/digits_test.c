#include "base/digits.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static void check_decimal(u64 value, unsigned width)
{
    char expected[40], found[40];
    snprintf(expected, sizeof expected, "%*" PRIu64, (int)width, value);
    memset(found, '#', sizeof found);
    *put_decimal(found, value, width, ' ') = '\0';
    assert_string_equal(found, expected);
    assert_int_equal(found[32], '#');
}

static void decimals_are_as_printf_writes_them(void **state)
{
    (void)state;
    for (u64 group = 0; group < 10000; group++)
        check_decimal(group * 10001, group % 17);
    for (u64 power = 1, count = 0; count < 20; count++, power *= 10) {
        for (unsigned width = 0; width <= 16; width++) {
            check_decimal(power - 1, width);
            check_decimal(power, width);
            check_decimal(UINT64_MAX / power, width);
        }
    }
}

static void wide_hex_is_as_printf_writes_it(void **state)
{
    (void)state;
    for (unsigned shift = 0; shift <= 64; shift++) {
        u64 value = shift < 64 ? 0xfedcba9876543210ULL >> shift : 0;
        char expected[40], found[40];
        snprintf(expected, sizeof expected, "%16" PRIx64, value);
        *put_wide_hex(found, value, ' ') = '\0';
        assert_string_equal(found, expected);
        snprintf(expected, sizeof expected, "%016" PRIx64, value);
        *put_wide_hex(found, value, '0') = '\0';
        assert_string_equal(found, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(decimals_are_as_printf_writes_them),
                                       cmocka_unit_test(wide_hex_is_as_printf_writes_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
