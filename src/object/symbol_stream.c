// Looks up sorted addresses in one pass over a table, with memory for the addresses alone.
//
// The addresses cut the address space into slots: slot i holds the starts above address i - 1, up
// to address i. Each symbol is dropped into its slot, which keeps only the nearest. The few symbols
// that cover any address also go into a segment tree, so that one which covers thousands costs no
// more than a logarithm.
#include "base/context.h"
#include "object/symbol_choice.h"

#define BUCKETS_PER_ADDRESS 4
#define BYTES_PER_ADDRESS                                                                          \
    (sizeof(struct nearest_symbols) + 2 * sizeof(struct symbol_entry) +                            \
     BUCKETS_PER_ADDRESS * sizeof(u32))

struct pass {
    const u64 *addresses;
    size_t count;
    struct nearest_symbols *nearest; // by slot
    struct symbol_entry *covering;   // node i has children 2i and 2i + 1; leaves start at `count`
    u32 *first_slots; // by equal stretch of address space, so that finding a slot takes no search
    unsigned bucket_shift;
    struct symbol_chooser chooser;
};

static size_t bucket_of(const struct pass *pass, u64 address)
{
    return (address - pass->addresses[0]) >> pass->bucket_shift;
}

static void fill_buckets(struct pass *pass)
{
    while (bucket_of(pass, pass->addresses[pass->count - 1]) >= BUCKETS_PER_ADDRESS * pass->count)
        pass->bucket_shift++;
    size_t bucket = 0;
    for (size_t slot = 0; slot < pass->count; slot++)
        for (size_t own = bucket_of(pass, pass->addresses[slot]); bucket <= own; bucket++)
            pass->first_slots[bucket] = (u32)slot;
    pass->first_slots[bucket] = (u32)pass->count;
}

// The index of the first address at or above `start`, which is not above the last.
static ALWAYS_INLINE size_t slot_of(const struct pass *pass, u64 start)
{
    if (start <= pass->addresses[0])
        return 0;
    size_t bucket = bucket_of(pass, start);
    size_t low = pass->first_slots[bucket], high = pass->first_slots[bucket + 1];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (pass->addresses[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void cover_from(struct pass *pass, size_t slot, struct symbol_entry entry)
{
    size_t end = symbol_reaches(entry, pass->addresses[pass->count - 1])
                     ? pass->count
                     : slot_of(pass, entry.start + entry.size);
    for (slot += pass->count, end += pass->count; slot < end; slot /= 2, end /= 2) {
        if (slot % 2)
            chooser_offer(&pass->chooser, &pass->covering[slot++], entry);
        if (end % 2)
            chooser_offer(&pass->chooser, &pass->covering[--end], entry);
    }
}

static void add_entries(struct pass *pass, const struct symbol_entry *entries, size_t count)
{
    const struct symbol_entry *entry = entries, *end = entries + count;
    u64 highest = pass->addresses[pass->count - 1];
    while (entry < end) {
        if (entry->start > highest) {
            entry++;
            continue;
        }
        size_t slot = slot_of(pass, entry->start);
        u64 address = pass->addresses[slot];
        // In an ascending run, a symbol that stops short and has a successor in the slot is moot.
        while (entry + 1 < end && entry[1].start > entry->start && entry[1].start <= address &&
               !symbol_reaches(*entry, address))
            entry++;
        nearest_add(&pass->nearest[slot], *entry);
        if (symbol_reaches(*entry, address) && !tag_is_unsized(entry->tag))
            cover_from(pass, slot, *entry);
        entry++;
    }
}

static void decide_all(struct pass *pass, struct symbol_hit *hits)
{
    for (size_t node = 2; node < 2 * pass->count; node++)
        if (pass->covering[node / 2].size)
            chooser_offer(&pass->chooser, &pass->covering[node], pass->covering[node / 2]);
    const struct nearest_symbols *nearest = pass->nearest;
    for (size_t slot = 0; slot < pass->count; slot++) {
        if (pass->nearest[slot].last.size)
            nearest = &pass->nearest[slot];
        hits[slot] = chooser_decide(&pass->chooser, pass->addresses[slot], nearest,
                                    pass->covering[pass->count + slot]);
    }
}

static void run_pass(struct symbols *symbols, const u64 *addresses, size_t count,
                     struct symbol_hit *hits)
{
    struct pass pass = {.addresses = addresses, .count = count, .chooser.symbols = symbols};
    pass.nearest =
        mem_alloc_as(symbols->context, MEMORY_SYMBOLS, count * BYTES_PER_ADDRESS + sizeof(u32));
    if (!pass.nearest)
        return;
    pass.covering = (struct symbol_entry *)(pass.nearest + count);
    pass.first_slots = (u32 *)(pass.covering + 2 * count);
    fill_buckets(&pass);

    struct symbol_scan scan;
    for (symbol_scan_start(&scan, symbols); symbol_scan_next(&scan);)
        add_entries(&pass, scan.entries, scan.count);
    decide_all(&pass, hits);
    chooser_release(&pass.chooser);
    mem_free(symbols->context, pass.nearest);
}

bool symbol_stream_lookup(struct symbols *symbols, const u64 *addresses, size_t count,
                          struct symbol_hit *hits)
{
    struct context *context = symbols->context;
    size_t most = context_share(context, 15, 16 * MIB) / BYTES_PER_ADDRESS + 1;
    for (size_t done = 0; done < count && !context_failed(context); done += most)
        run_pass(symbols, addresses + done, MIN(count - done, most), hits + done);
    return !context_failed(context);
}
