// Measures loading, looking up and naming symbols, in CPU time: symbols_bench ELF...
#include "base/context.h"
#include "object/elf.h"
#include "object/symbol_table.h"

#include <stdio.h>
#include <time.h>

#define MOST_ADDRESSES 50000

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// Prints the time since `*start`, and restarts it.
static void lap(double *start, const char *step, size_t count, const char *unit)
{
    double spent = now_ns() - *start;
    printf("  %-16s %9.3f ms %10.1f ns per %s\n", step, spent / 1e6, spent / (double)MAX(count, 1U),
           unit);
    *start = now_ns();
}

static void read_names(struct symbols *symbols, const struct symbol_hit *hits, size_t count,
                       enum name_style style)
{
    struct name_reader *reader = name_reader_create(symbols->context, style);
    SCOPED_TEXT name = text_empty(symbols->context);
    for (size_t i = 0; reader && i < count; i++, name.length = 0)
        name_reader_append(reader, symbols, hits[i].number, &name);
    name_reader_destroy(reader);
}

static bool measure(struct symbols *symbols, const struct elf_section *code, double start)
{
    static u64 addresses[MOST_ADDRESSES];
    static struct symbol_hit hits[MOST_ADDRESSES];
    lap(&start, "open", 1, "file");
    size_t count = MIN(code->size, MIN(symbols->count / 8 + 1, MOST_ADDRESSES));
    for (size_t i = 0; i < count; i++)
        addresses[i] = code->offset + i * code->size / count;
    printf("  %u symbols, %zu addresses\n", symbols->count, count);
    start = now_ns();
    if (!symbol_stream_lookup(symbols, addresses, count, hits))
        return false;
    lap(&start, "streaming pass", symbols->count, "symbol");
    if (!symbol_index_lookup(symbols, true, addresses, 1, hits))
        return false;
    lap(&start, "build index", symbols->count, "symbol");
    if (!symbol_index_lookup(symbols, true, addresses, count, hits))
        return false;
    lap(&start, "search index", count, "address");
    read_names(symbols, hits, count, NAME_RAW);
    lap(&start, "raw names", count, "name");
    read_names(symbols, hits, count, NAME_DEMANGLED);
    lap(&start, "demangled names", count, "name");
    printf("  index %zu bytes, peak %zu bytes\n", symbols->index.size,
           symbols->context->budget.peak);
    return !context_failed(symbols->context);
}

static bool measure_file(const char *path)
{
    struct context context;
    context_init(&context, &(struct context_options){0});
    puts(path);
    double start = now_ns();
    int error = 0;
    struct elf *elf = elf_open(&context, path, &error);
    const struct elf_section *code = elf ? elf_section_named(elf, ".text") : NULL;
    struct symbols *symbols =
        code ? symbols_from_elf(&context, (struct elf_symbol_files){elf, elf, false}) : NULL;
    bool measured = symbols && measure(symbols, code, start);
    if (!measured)
        fprintf(stderr, "%s: %s\n", path,
                context_failed(&context) ? context.message
                : !elf                   ? error_text(error)
                                         : "no .text, or a table that cannot be indexed");
    symbols_destroy(symbols);
    elf_close(elf);
    context_deinit(&context);
    return measured;
}

int main(int count, char **arguments)
{
    bool ok = count > 1;
    if (!ok)
        fputs("usage: symbols_bench ELF...\n", stderr);
    for (int i = 1; i < count; i++)
        ok &= measure_file(arguments[i]);
    return !ok;
}
