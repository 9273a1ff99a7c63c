#include "perfdata/tracepoint_format.h"

#include "base/input_limits.h"

#include <ctype.h>
#include <stdlib.h>

#define LARGEST_NUMBER 0xffff // of an id, an offset or a size

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define OPERATORS "+-*/%&|^~!<>=?:."

static bool take(const char **at, const char *expected)
{
    if (!starts_with(*at, expected))
        return false;
    *at += strlen(expected);
    return true;
}

static bool take_any(const char **at, const char *characters)
{
    size_t length = strspn(*at, characters);
    *at += length;
    return length;
}

static bool take_number(const char **at, const char *before, const char *after)
{
    return take(at, before) && strtoull(*at, NULL, 10) <= LARGEST_NUMBER &&
           take_any(at, "0123456789") && take(at, after);
}

// Such as "char comm[16]" or "__data_loc char[] name".
static bool take_declaration(const char **at)
{
    if (!isalpha((u8) * *at) && **at != '_')
        return false;
    take_any(at, WORD " *().,");
    if (take(at, "[")) {
        take_any(at, WORD " ()" OPERATORS);
        if (!take(at, "]"))
            return false;
        take_any(at, WORD " ");
    }
    return take(at, ";");
}

static bool take_field(const char **at)
{
    if (!(take(at, "\tfield:") || take(at, "\tfield special:")) || !take_declaration(at) ||
        !take_number(at, "\toffset:", ";") || !take_number(at, "\tsize:", ";"))
        return false;
    return take(at, "\n") || take_number(at, "\tsigned:", ";\n");
}

// Takes everything up to the print statement's text. The library reads every sample's id at the
// place that the first field of the first format gives.
static bool take_fields(const char **at)
{
    if (!take(at, "name: ") || !take_any(at, WORD "-") ||
        !take_number(at, "\nID: ", "\nformat:\n") ||
        !starts_with(*at, "\tfield:unsigned short common_type;\toffset:0;\tsize:2;"))
        return false;
    while (!take(at, "print fmt: "))
        if (!take(at, "\n") && !take_field(at))
            return false;
    return true;
}

static bool take_quoted(const char **at)
{
    char quote = *(*at)++;
    for (; **at != quote; ++*at)
        if (!**at || (**at == '\\' && !*++*at))
            return false;
    ++*at;
    return true;
}

// Where the field is declared, or null.
static const char *declaration_of(const char *fields, const char *name, size_t length)
{
    for (const char *at = fields; (at = strstr(at, "\tfield")); at++) {
        const char *end = strchrnul(at, ';');
        if (end[-1] == ']')
            end = strchrnul(at, '[');
        while (end[-1] == ' ')
            end--;
        if ((size_t)(end - at) > length && memcmp(end - length, name, length) == 0 &&
            !strchr(WORD, *(end - length - 1)))
            return at;
    }
    return NULL;
}

// Whether what follows a value is an operator, the end of an expression, or one of `others`.
static bool ends_value(const char *at, const char *others)
{
    take_any(&at, " \t\n");
    return strchr(OPERATORS ",)]}", *at) || strchr(others, *at);
}

// The library uses freed memory on most of these, so it is given their values. 0 if unknown.
static unsigned take_sizeof(const char **at, const char *fields, unsigned long_size)
{
    const struct {
        const char *rest;
        unsigned size;
    } types[] = {
        {"char)", 1}, {"short)", 2}, {"int)", 4}, {"long)", long_size}, {"long long)", 8},
        {"u8)", 1},   {"u16)", 2},   {"u32)", 4}, {"u64)", 8},          {"unsigned)", 4},
    };
    if (!take(at, "sizeof("))
        return 0;
    if (take(at, "REC->")) {
        const char *name = *at;
        const char *field =
            take_any(at, WORD) ? declaration_of(fields, name, (size_t)(*at - name)) : NULL;
        const char *size = field && take(at, ")") ? strstr(field, "\tsize:") : NULL;
        return size ? (unsigned)strtoul(size + strlen("\tsize:"), NULL, 10) : 0;
    }
    take(at, "unsigned ");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (take(at, types[i].rest))
            return types[i].size;
    return 0;
}

// A word, or a reference to a field: the only use of "->" that the library survives.
static bool take_word(const char **at, const char *fields)
{
    if (starts_with(*at, "sizeof") && strspn(*at, WORD) == strlen("sizeof"))
        return take_sizeof(at, fields, sizeof(u64)) && ends_value(*at, "");
    if (!take(at, "REC->") && !take(at, "(REC)->"))
        return isdigit((u8) * *at) ? take_any(at, WORD) && ends_value(*at, "") : take_any(at, WORD);
    const char *name = *at;
    return take_any(at, WORD) && declaration_of(fields, name, (size_t)(*at - name)) &&
           ends_value(*at, "[");
}

// The parser works out divisions of constants, among which it counts unknown names, as zero.
static bool is_sound_divisor(const char *at)
{
    take_any(&at, " ");
    if (isdigit((u8)*at))
        return strtoull(at, NULL, 0) != 0;
    if (starts_with(at, "sizeof("))
        return true;
    take_any(&at, " (");
    return starts_with(at, "REC->") || starts_with(at, "REC)->");
}

static bool take_operator(const char **at)
{
    if (take(at, "/") || take(at, "%"))
        return is_sound_divisor(*at);
    if (take(at, "==") || take(at, "!=") || take(at, "<=") || take(at, ">="))
        return true;
    if (starts_with(*at, "->") || !strchr("+-*&|^~!<>?:", **at))
        return false;
    ++*at;
    return true;
}

// The brackets that are open, after a level for the statement itself.
struct nesting {
    struct {
        char closer;
        bool follows_colon; // the library crashes on a subscript there
        unsigned chain;     // operators in this expression and those around it
    } levels[DEEPEST_FORMAT_NESTING];
    size_t depth;
};

static bool take_token(const char **at, const char *fields, struct nesting *nesting)
{
    static const char opening[] = "([{", closing[] = ")]}";
    __typeof__(&nesting->levels[0]) level = &nesting->levels[nesting->depth];
    char first = **at;
    if (first == '"' || first == '\'')
        return take_quoted(at) && ends_value(*at, "\"");
    if (strchr(WORD, first) || starts_with(*at, "(REC)->"))
        return take_word(at, fields);
    if (level->follows_colon && first == '[')
        return false;
    if (strchr(OPERATORS ",", first))
        level->follows_colon = first == ':';
    if (strchr(OPERATORS, first))
        return take_operator(at) && ++level->chain <= MOST_FORMAT_OPERATORS;
    ++*at;
    if (strchr(opening, first)) {
        if (++nesting->depth == DEEPEST_FORMAT_NESTING)
            return false;
        level[1].closer = closing[strchr(opening, first) - opening];
        level[1].follows_colon = false;
        level[1].chain = ++level->chain;
        return level->chain <= MOST_FORMAT_OPERATORS;
    }
    if (strchr(closing, first)) {
        nesting->depth--;
        return first == level->closer;
    }
    if (first == ',')
        level->chain = nesting->depth ? level[-1].chain : 0;
    return strchr(", \t\n", first);
}

static bool is_field_reference(const char *at)
{
    return starts_with(at, "REC->") || starts_with(at, "(REC)->");
}

// The library can index only a field, and needs an index.
static bool is_sound_subscript(const char *previous, const char *at)
{
    at += 1 + strspn(at + 1, " \t\n");
    return is_field_reference(previous) && strchr(WORD "(", *at);
}

// Whether quotes and brackets match, and the expressions are ones that the library can follow.
static bool is_sound_statement(const char *at, const char *fields)
{
    struct nesting nesting = {0};
    if (*at != '"')
        return false;
    for (const char *previous = at; *at;) {
        if ((*at == '[' && !is_sound_subscript(previous, at)) || (*at == '{' && *previous != ','))
            return false;
        // The library would join the two words, and take "REC" for part of a type's name.
        if (starts_with(at, "REC->") && strchr(WORD, *previous))
            return false;
        if (!strchr(" \t\n", *at))
            previous = at;
        if (!take_token(&at, fields, &nesting))
            return false;
    }
    return nesting.depth == 0;
}

// The library in Debian 12 lacks __print_dynamic_array, with which kernels show a buffer's bytes.
static bool replace_array(const char **at, struct text *text)
{
    const char *end = *at;
    if (!take(&end, "__print_dynamic_array("))
        return false;
    const char *field = end;
    int length = (int)strspn(field, WORD);
    end += length;
    if (!take(&end, ", 1)"))
        return false;
    text_format(text, PRINT_BYTES "(__get_dynamic_array(%.*s), __get_dynamic_array_len(%.*s))",
                length, field, length, field);
    *at = end;
    return true;
}

// The statement is sound.
static void append_statement(const char *at, const char *fields, unsigned long_size,
                             struct text *text)
{
    while (*at) {
        const char *start = at;
        unsigned size = take_sizeof(&at, fields, long_size);
        if (size) {
            text_format(text, " %u", size);
        } else if (!replace_array(&at, text)) {
            if (*at == '"' || *at == '\'')
                take_quoted(&at);
            else if (!take_any(&at, WORD))
                at++;
            text_append(text, start, (size_t)(at - start));
        }
    }
}

bool tracepoint_format_prepare(const struct tracepoint_format *format, unsigned long_size,
                               struct text *text)
{
    if (format->text.length > LONGEST_FORMAT)
        return false;
    SCOPED_TEXT copy = text_empty(text->context);
    text_append(&copy, format->text.bytes, format->text.length);
    const char *start = text_string(&copy), *statement = start;
    if (!take_fields(&statement))
        return false;
    SCOPED_TEXT fields = text_empty(text->context);
    text_append(&fields, start, (size_t)(statement - start));
    text_append(text, start, (size_t)(statement - start));
    if (is_sound_statement(statement, text_string(&fields)))
        append_statement(statement, text_string(&fields), long_size, text);
    return true;
}
