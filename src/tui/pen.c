#include "tui/pen.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define SUBSTITUTE 0xfffd
#define LONGEST_SHORTENED (2 * KIB)
#define LEAST_OF_CLASS 8 // cells
#define LONGEST_CHARACTER 4

// The colours of text are readable on both dark and light terminals.
static const struct {
    struct look rich, basic;
    unsigned plain;
} looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {{-1, -1}, {-1, -1}},
    [STYLE_FAINT] = {{244, -1}, {-1, -1, DIM}, DIM},
    [STYLE_STRONG] = {{-1, -1, BOLD}, {-1, -1, BOLD}, BOLD},
    [STYLE_ACCENT] = {{32, -1, BOLD}, {6, -1, BOLD}, BOLD},
    [STYLE_HEADING] = {{244, -1, BOLD}, {-1, -1, BOLD}, BOLD},
    [STYLE_HOT] = {{203, -1, BOLD}, {1, -1, BOLD}, BOLD},
    [STYLE_WARM] = {{172, -1}, {3, -1}},
    [STYLE_MILD] = {{71, -1}, {2, -1}},
    [STYLE_KERNEL] = {{68, -1}, {6, -1}},
    [STYLE_INLINED] = {{37, -1}, {6, -1}},
    [STYLE_GENERATED] = {{71, -1}, {2, -1}},
    [STYLE_SOURCE] = {{137, -1}, {3, -1}, BOLD},
    [STYLE_MATCH] = {{16, 220}, {0, 3}, UNDERLINE | BOLD},
    [STYLE_SELECTED] = {{231, 24}, {7, 4, BOLD}, REVERSE},
    [STYLE_BAR] = {{250, 236}, {0, 7}, REVERSE},
    [STYLE_BAR_STRONG] = {{231, 236, BOLD}, {4, 7}, REVERSE | BOLD},
    [STYLE_BADGE] = {{231, 31, BOLD}, {0, 6}, BOLD},
    [STYLE_ALERT] = {{16, 214}, {0, 3}, BOLD},
};

struct look look_of(const struct screen *screen, enum style style)
{
    return screen->colours == 256 ? looks[style].rich
           : screen->colours      ? looks[style].basic
                                  : (struct look){-1, -1, looks[style].plain};
}

enum style style_of_share(double percentage)
{
    return percentage >= 5     ? STYLE_HOT
           : percentage >= 2   ? STYLE_WARM
           : percentage >= 0.5 ? STYLE_MILD
           : percentage > 0    ? STYLE_PLAIN
                               : STYLE_FAINT;
}

// These have no width, but change how a terminal lays out what follows.
static bool steers_text(wchar_t code)
{
    return (code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2060 && code <= 0x206f) || code == 0x61c || code == 0xfeff;
}

struct character {
    wchar_t code; // printable
    int width;
    size_t size;
};

static struct character decode(const struct screen *screen, const char *text, size_t length)
{
    if (*text >= ' ' && *text <= '~')
        return (struct character){*text, 1, 1};
    wchar_t code;
    size_t size = screen->has_unicode ? mbrtowc(&code, text, length, &(mbstate_t){0}) : 0;
    bool is_valid = size && size <= length;
    int width = is_valid && !steers_text(code) ? wcwidth(code) : -1;
    if (width >= 0)
        return (struct character){code, width, size};
    return (struct character){screen->has_unicode ? SUBSTITUTE : '?', 1, is_valid ? size : 1};
}

int text_width(const struct screen *screen, const char *text, size_t length)
{
    int width = 0;
    for (size_t at = 0; at < length;) {
        struct character character = decode(screen, text + at, length - at);
        width += character.width;
        at += character.size;
    }
    return width;
}

size_t text_fitting(const struct screen *screen, const char *text, size_t length, int width)
{
    size_t at = 0;
    while (at < length) {
        struct character character = decode(screen, text + at, length - at);
        if ((width -= character.width) < 0)
            break;
        at += character.size;
    }
    return at;
}

const char *text_search(const char *text, const char *wanted)
{
    for (const char *at = wanted; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            return strstr(text, wanted);
    return strcasestr(text, wanted);
}

struct numeral with_commas(u64 number)
{
    char digits[24];
    struct numeral numeral = {0};
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    for (int i = 0, used = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            numeral.text[used++] = ',';
        numeral.text[used++] = digits[i];
    }
    return numeral;
}

void pen_write_as(struct pen *pen, struct look look, const char *text, size_t length)
{
    wchar_t run[256];
    int count = 0, start = 0;
    for (size_t at = 0; at < length && pen->x <= pen->right;) {
        struct character character = decode(pen->screen, text + at, length - at);
        bool is_shown = pen->x >= pen->left && pen->x + character.width <= pen->right &&
                        (count || character.width);
        if (is_shown) {
            start = count ? start : pen->x;
            run[count++] = character.code;
        }
        pen->x += character.width;
        at += character.size;
        if (count == COUNT_OF(run)) {
            screen_put(pen->screen, start, pen->y, look, run, count);
            count = 0;
        }
    }
    if (count)
        screen_put(pen->screen, start, pen->y, look, run, count);
}

static void write_marked(struct pen *pen, struct look look, const char *text)
{
    for (const char *found; pen->mark && *pen->mark && (found = text_search(text, pen->mark));) {
        pen_write_as(pen, look, text, (size_t)(found - text));
        pen_write_as(pen, look_of(pen->screen, STYLE_MATCH), found, strlen(pen->mark));
        text = found + strlen(pen->mark);
    }
    pen_write_as(pen, look, text, strlen(text));
}

struct look pen_look(const struct pen *pen, enum style style)
{
    return look_of(pen->screen, pen->is_selected ? STYLE_SELECTED : style);
}

void pen_write(struct pen *pen, enum style style, const char *text)
{
    write_marked(pen, pen_look(pen, style), text);
}

void pen_format(struct pen *pen, enum style style, const char *format, ...)
{
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pen_write_as(pen, pen_look(pen, style), text, strlen(text));
}

void pen_fill(struct pen *pen, struct look look, const char *filler, int x)
{
    while (pen->x < MIN(x, pen->right))
        pen_write_as(pen, look, filler, strlen(filler));
}

void pen_pad(struct pen *pen, enum style style, int x)
{
    pen_fill(pen, pen_look(pen, style), " ", x);
}

void pen_write_last(struct pen *pen, enum style style, const char *text)
{
    struct pen last = *pen;
    last.x = MAX(pen->right - text_width(pen->screen, text, strlen(text)), pen->x);
    last.mark = NULL;
    pen->right = last.x;
    pen_write(&last, style, text);
}

// The length of a word such as "operator<<", whose brackets hold no arguments. Else 1.
static size_t unbroken_length(const char *name)
{
    static const char *const words[] = {"->", " (inlined)"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (starts_with(name, words[i]))
            return strlen(words[i]);
    size_t word = strlen("operator");
    return starts_with(name, "operator") ? word + strspn(name + word, "<>=-") : 1;
}

// Copies the name with `ellipsis` for whatever lies within more than `most` brackets. False if
// there was no room for it.
static bool elide_arguments(const char *name, int most, const char *ellipsis, char *shortened)
{
    size_t used = 0;
    for (int depth = 0; *name;) {
        size_t size = unbroken_length(name);
        depth -= size == 1 && (*name == '>' || *name == ')') && depth;
        if (used + size + strlen(ellipsis) >= LONGEST_SHORTENED)
            return false;
        if (depth <= most)
            used = (size_t)((char *)mempcpy(shortened + used, name, size) - shortened);
        bool opens = *name == '<' || *name == '(';
        if (opens && depth++ == most && name[1] != ')' && name[1] != '>')
            used = (size_t)(stpcpy(shortened + used, ellipsis) - shortened);
        name += size;
    }
    shortened[used] = '\0';
    return true;
}

static bool fits(const struct screen *screen, const char *text, int width)
{
    return text_fitting(screen, text, strlen(text), width) == strlen(text);
}

// Drops scopes or folders from the front until the rest fits, or is the last. A bare method such as
// "run" says little, so it keeps the end of its class if there is room for some.
static const char *telling_tail(const struct screen *screen, const char *name, int width)
{
    bool is_path = *name == '/';
    const char *divider = is_path ? "/" : "::", *tail = name;
    for (const char *next;
         !fits(screen, tail, width) && *tail && (next = strstr(tail + 1, divider));)
        tail = is_path ? next : next + strlen(divider);
    if (is_path || tail == name || strstr(tail, divider) ||
        !fits(screen, tail, width - LEAST_OF_CLASS))
        return tail;
    for (const char *at = tail; --at > name && fits(screen, at + 1, width + LONGEST_CHARACTER);)
        if ((*at & 0xc0) != 0x80 && fits(screen, at, width))
            tail = at;
    return tail;
}

void pen_write_name(struct pen *pen, struct look look, const char *name, int width)
{
    const struct screen *screen = pen->screen;
    const char *ellipsis = glyph(screen, "…", "~"), *shown = name;
    char shortened[LONGEST_SHORTENED];
    for (int most = 3; most >= 0 && !fits(screen, shown, width); most--)
        shown = elide_arguments(name, most, ellipsis, shortened) ? shortened : name;
    int end = pen->x + width;
    if (!fits(screen, shown, width)) {
        const char *tail = telling_tail(screen, shown, width - 1);
        if (tail != shown && fits(screen, tail, width - 1)) // one mark of a cut is enough
            pen_write_as(pen, look, ellipsis, strlen(ellipsis));
        shown = tail;
    }
    struct pen clipped = *pen;
    bool is_cut = width > 1 && !fits(screen, shown, end - pen->x);
    clipped.right = MIN(pen->right, end - is_cut);
    write_marked(&clipped, look, shown);
    // A wide character may have left a cell over.
    size_t size = text_fitting(screen, shown, strlen(shown), end - is_cut - pen->x);
    pen->x += text_width(screen, shown, size);
    if (is_cut)
        pen_write_as(pen, look, ellipsis, strlen(ellipsis));
}

void pen_write_gauge(struct pen *pen, enum style style, double fraction, int width)
{
    static const char *const halves[] = {" ", "╸", "━"};
    struct look look = pen_look(pen, style);
    int filled = (int)(CLAMP(fraction, 0, 1) * width * 2 + 0.5);
    for (int i = 0; i < width; i++, filled -= 2) {
        const char *part = glyph(pen->screen, halves[CLAMP(filled, 0, 2)], filled > 0 ? "=" : " ");
        pen_write_as(pen, look, part, strlen(part));
    }
}
