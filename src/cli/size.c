#include "cli/size.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"

static const char *const units[] = {"", "K", "M", "G", "T"};

// The bytes in a unit, or 0 if it is not one.
static u64 unit_size(const char *text)
{
    if (!*text || strcasecmp(text, "b") == 0)
        return 1;
    const char *rest = text + 1;
    if (*rest && strcasecmp(rest, "b") && strcasecmp(rest, "i") && strcasecmp(rest, "ib"))
        return 0;
    for (size_t i = 1; i < COUNT_OF(units); i++) {
        if (toupper((u8)*text) == units[i][0])
            return (u64)1 << (10 * i);
    }
    return 0;
}

bool size_parse(const char *text, u64 *size)
{
    const char *end = text + strspn(text, DIGITS);
    bool has_point = *end == '.';
    if (has_point)
        end += 1 + strspn(end + 1, DIGITS);
    if (end == text + has_point)
        return false;
    u64 unit = unit_size(end + (end[0] == ' ' && end[1]));
    double bytes = strtod(text, NULL) * (double)unit;
    if (!unit || (has_point && unit == 1) || bytes >= 0x1p63)
        return false;
    *size = (u64)bytes;
    return true;
}

struct size_text size_format(u64 size)
{
    double value = (double)size;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    u64 tenths = (u64)(value * 10 + 0.5);
    struct size_text result;
    snprintf(result.text, sizeof result.text, "%.*f%s", tenths % 10 != 0, (double)tenths / 10,
             units[unit]);
    return result;
}
