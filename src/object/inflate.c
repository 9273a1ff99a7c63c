// The formats are those of RFC 1950 and RFC 1951.
#include "object/inflate.h"

#include "base/context.h"
#include "base/window.h"

#define HISTORY (32 * KIB)
#define PIECE (96 * KIB)
#define OVERSHOOT 320 // the longest match, copied in whole words

#define LONGEST_CODE 15
#define QUICK_BITS 11
#define LITERAL_SYMBOLS 288 // bytes, the end of a block, and lengths
#define DISTANCE_SYMBOLS 32
#define LENGTH_SYMBOLS 19 // of the code in which the other two are described

// What a code means. The low byte is how many bits it takes with its extra bits, the next four bits
// are the length of the code alone, then come these flags, and the top half is the value.
#define IS_LITERAL 0x1000
#define IS_MATCH 0x2000
#define IS_END 0x4000

struct huffman {
    u32 quick[1 << QUICK_BITS]; // by the next bits of input; 0 for a longer code
    u16 counts[LONGEST_CODE + 1];
    u32 in_order[LITERAL_SYMBOLS];
};

struct bit_reader {
    struct cursor input;
    u64 bits;
    unsigned count;
};

enum inflater_state {
    AT_START,
    AT_BLOCK,
    IN_STORED_BLOCK,
    IN_CODED_BLOCK,
    AT_END
};

struct inflater {
    struct window packed;
    u64 input_end; // the offset at which the reader's cursor ends
    struct bit_reader reader;
    enum inflater_state state;
    bool is_last_block;
    u32 stored_left;
    struct huffman literals, distances;
    size_t filled;
    u8 output[HISTORY + PIECE + OVERSHOOT];
};

// Moves the window on. Zeros follow the data, and the decoder stops once it has used any.
static struct cursor next_input(struct inflater *inflater, size_t unread)
{
    static const u8 zeros[2 * sizeof(u64)];
    u64 offset = inflater->input_end - unread;
    struct cursor input = window_at(&inflater->packed, offset, sizeof(u64));
    if (!cursor_left(&input))
        input = cursor_over(zeros, sizeof zeros, false);
    inflater->input_end = offset + cursor_left(&input);
    return input;
}

static struct bit_reader refill_slowly(struct inflater *inflater, struct bit_reader reader)
{
    for (; reader.count < 56; reader.count += 8) {
        if (cursor_left(&reader.input) < sizeof(u64))
            reader.input = next_input(inflater, cursor_left(&reader.input));
        reader.bits |= (u64)cursor_u8(&reader.input) << reader.count;
    }
    return reader;
}

// Leaves at least 56 bits, which is enough for a length and a distance.
static ALWAYS_INLINE void refill(struct inflater *inflater, struct bit_reader *reader)
{
    if (UNLIKELY(cursor_left(&reader->input) < sizeof(u64))) {
        *reader = refill_slowly(inflater, *reader);
        return;
    }
    struct cursor ahead = reader->input;
    ahead.swap = HOST_IS_BIG_ENDIAN;
    reader->bits |= cursor_u64(&ahead) << reader->count;
    reader->input.at += (63 - reader->count) >> 3 & 7;
    reader->count |= 56;
}

static bool has_overrun(const struct inflater *inflater)
{
    const struct bit_reader *reader = &inflater->reader;
    return inflater->input_end - cursor_left(&reader->input) - reader->count / 8 >
           inflater->packed.region.size;
}

static ALWAYS_INLINE u32 take(struct bit_reader *reader, unsigned count)
{
    u32 value = (u32)(reader->bits & ((1ULL << count) - 1));
    reader->bits >>= count;
    reader->count -= count;
    return value;
}

static u32 read_bits(struct inflater *inflater, unsigned count)
{
    refill(inflater, &inflater->reader);
    return take(&inflater->reader, count);
}

static u32 match_meaning(u32 base, u32 extra_bits)
{
    return base << 16 | IS_MATCH | extra_bits;
}

static u32 literal_meaning(u32 symbol)
{
    if (symbol <= 256)
        return symbol == 256 ? IS_END : symbol << 16 | IS_LITERAL;
    u32 rank = symbol - 257, extra_bits = rank / 4 - 1;
    if (rank >= 28)
        return rank == 28 ? match_meaning(258, 0) : 0;
    return rank < 4 ? match_meaning(3 + rank, 0)
                    : match_meaning(3 + ((4 + rank % 4) << extra_bits), extra_bits);
}

static u32 distance_meaning(u32 symbol)
{
    u32 extra_bits = symbol / 2 - 1;
    if (symbol >= 30)
        return 0;
    return symbol < 2 ? match_meaning(1 + symbol, 0)
                      : match_meaning(1 + ((2 + symbol % 2) << extra_bits), extra_bits);
}

// The code after `code`, both with their `length` bits reversed.
static u32 next_reversed(u32 code, unsigned length)
{
    u32 zeros = ~code & ((1U << length) - 1);
    u32 bit = zeros ? 1U << (31 - __builtin_clz(zeros)) : 0;
    return (code & (bit - 1)) | bit;
}

// The table is made for codes of one bit, then doubled for each longer length.
static void fill_quick_table(struct huffman *huffman)
{
    const u32 *meaning = huffman->in_order;
    huffman->quick[0] = 0;
    for (u32 length = 1, code = 0; length <= QUICK_BITS; length++) {
        size_t half = (size_t)1 << (length - 1);
        memcpy(huffman->quick + half, huffman->quick, half * sizeof *huffman->quick);
        for (u32 i = 0; i < huffman->counts[length]; i++, code = next_reversed(code, length))
            huffman->quick[code] = *meaning++;
    }
}

// Returns false if there are more codes than their lengths allow.
static bool build_huffman(struct huffman *huffman, const u8 *lengths, u32 count,
                          u32 (*meaning_of)(u32 symbol))
{
    memset(huffman->counts, 0, sizeof huffman->counts);
    for (u32 symbol = 0; symbol < count; symbol++)
        huffman->counts[lengths[symbol]]++;
    u32 next[LONGEST_CODE + 1], total = 0, space = 0;
    for (unsigned length = 1; length <= LONGEST_CODE; length++) {
        next[length] = total;
        total += huffman->counts[length];
        space += (u32)huffman->counts[length] << (LONGEST_CODE - length);
    }
    if (space > 1U << LONGEST_CODE)
        return false;
    for (u32 symbol = 0, length; symbol < count; symbol++)
        if ((length = lengths[symbol]))
            huffman->in_order[next[length]++] = meaning_of(symbol) + (length << 8) + length;
    fill_quick_table(huffman);
    return true;
}

static u32 look_up_long_code(const struct huffman *huffman, u64 bits)
{
    u32 rank = 0, passed = 0; // among the codes of the current length; the shorter codes
    for (unsigned length = 1; length <= LONGEST_CODE; length++, bits >>= 1) {
        rank = 2 * rank + (bits & 1);
        if (rank < huffman->counts[length])
            return huffman->in_order[passed + rank];
        rank -= huffman->counts[length];
        passed += huffman->counts[length];
    }
    return 0;
}

// Has none of the flags if the bits are no code.
static ALWAYS_INLINE u32 look_up(const struct huffman *huffman, u64 bits)
{
    u32 meaning = huffman->quick[bits & ((1 << QUICK_BITS) - 1)];
    return LIKELY(meaning) ? meaning : look_up_long_code(huffman, bits);
}

static ALWAYS_INLINE u32 take_value(struct bit_reader *reader, u32 meaning)
{
    return (meaning >> 16) + (take(reader, meaning & 63) >> (meaning >> 8 & 15));
}

static bool read_lengths(struct inflater *inflater, u8 *lengths, u32 count)
{
    static const u8 order[LENGTH_SYMBOLS] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                             11, 4,  12, 3, 13, 2, 14, 1, 15};
    u8 own_lengths[LENGTH_SYMBOLS] = {0};
    for (u32 i = 0, listed = read_bits(inflater, 4) + 4; i < listed; i++)
        own_lengths[order[i]] = (u8)read_bits(inflater, 3);
    struct huffman *huffman = &inflater->literals;
    if (!build_huffman(huffman, own_lengths, LENGTH_SYMBOLS, literal_meaning))
        return false;
    for (u32 at = 0, repeats; at < count; at += repeats) {
        struct bit_reader *reader = &inflater->reader;
        refill(inflater, reader);
        u32 meaning = look_up(huffman, reader->bits), symbol = take_value(reader, meaning);
        repeats = symbol < 16    ? 1
                  : symbol == 16 ? 3 + take(reader, 2)
                  : symbol == 17 ? 3 + take(reader, 3)
                                 : 11 + take(reader, 7);
        if (!meaning || repeats > count - at || (symbol == 16 && !at))
            return false;
        memset(lengths + at,
               symbol < 16    ? (u8)symbol
               : symbol == 16 ? lengths[at - 1]
                              : 0,
               repeats);
    }
    return true;
}

static bool read_codes(struct inflater *inflater, bool are_fixed)
{
    u8 lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
    u32 literals = are_fixed ? LITERAL_SYMBOLS : read_bits(inflater, 5) + 257;
    u32 distances = are_fixed ? DISTANCE_SYMBOLS : read_bits(inflater, 5) + 1;
    for (u32 i = 0; are_fixed && i < COUNT_OF(lengths); i++)
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < LITERAL_SYMBOLS ? 8 : 5;
    return (are_fixed || read_lengths(inflater, lengths, literals + distances)) &&
           build_huffman(&inflater->literals, lengths, literals, literal_meaning) &&
           build_huffman(&inflater->distances, lengths + literals, distances, distance_meaning);
}

static enum inflater_state read_stream_header(struct inflater *inflater)
{
    u32 method = read_bits(inflater, 8), flags = read_bits(inflater, 8);
    bool needs_dictionary = flags & 0x20;
    return (method & 15) == 8 && (method << 8 | flags) % 31 == 0 && !needs_dictionary ? AT_BLOCK
                                                                                      : AT_END;
}

static enum inflater_state read_block_header(struct inflater *inflater)
{
    enum {
        STORED,
        FIXED,
        DYNAMIC
    };
    if (inflater->is_last_block)
        return AT_END;
    inflater->is_last_block = read_bits(inflater, 1);
    u32 type = read_bits(inflater, 2);
    if (type != STORED)
        return type <= DYNAMIC && read_codes(inflater, type == FIXED) ? IN_CODED_BLOCK : AT_END;
    take(&inflater->reader, inflater->reader.count % 8);
    inflater->stored_left = read_bits(inflater, 16);
    return (inflater->stored_left ^ read_bits(inflater, 16)) == 0xffff ? IN_STORED_BLOCK : AT_END;
}

static enum inflater_state copy_stored(struct inflater *inflater)
{
    for (; inflater->stored_left && inflater->filled < HISTORY + PIECE; inflater->stored_left--)
        inflater->output[inflater->filled++] = (u8)read_bits(inflater, 8);
    return inflater->stored_left ? IN_STORED_BLOCK : AT_BLOCK;
}

// May write up to 15 bytes more.
static ALWAYS_INLINE void copy_match(u8 *to, size_t distance, size_t length)
{
    const u8 *from = to - distance, *end = to + length;
    if (LIKELY(distance >= 8)) {
        do {
            memcpy(to, from, 8);
            memcpy(to + 8, from + 8, 8);
            from += 16;
        } while ((to += 16) < end);
    } else {
        while (to < end)
            *to++ = *from++;
    }
}

static enum inflater_state decode(struct inflater *inflater)
{
    struct bit_reader reader = inflater->reader;
    u8 *out = inflater->output + inflater->filled;
    enum inflater_state state = IN_CODED_BLOCK;
    refill(inflater, &reader);
    // A code is looked up before the refill and the copy that precede its use, to overlap them.
    u32 meaning = look_up(&inflater->literals, reader.bits);
    while (out < inflater->output + HISTORY + PIECE) {
        if (meaning & IS_LITERAL) {
            take(&reader, meaning & 63);
            *out++ = (u8)(meaning >> 16);
            meaning = look_up(&inflater->literals, reader.bits);
            refill(inflater, &reader);
            continue;
        }
        size_t length = take_value(&reader, meaning);
        if (UNLIKELY(!(meaning & IS_MATCH))) {
            state = meaning & IS_END ? AT_BLOCK : AT_END;
            break;
        }
        meaning = look_up(&inflater->distances, reader.bits);
        size_t distance = take_value(&reader, meaning);
        if (UNLIKELY(!(meaning & IS_MATCH) || distance > (size_t)(out - inflater->output))) {
            state = AT_END;
            break;
        }
        refill(inflater, &reader);
        meaning = look_up(&inflater->literals, reader.bits);
        copy_match(out, distance, length);
        out += length;
    }
    inflater->reader = reader;
    inflater->filled = (size_t)(out - inflater->output);
    return state;
}

struct cursor inflater_next(struct inflater *inflater)
{
    static enum inflater_state (*const steps[])(struct inflater *) = {
        [AT_START] = read_stream_header,
        [AT_BLOCK] = read_block_header,
        [IN_STORED_BLOCK] = copy_stored,
        [IN_CODED_BLOCK] = decode,
    };
    size_t kept = MIN(inflater->filled, HISTORY);
    memmove(inflater->output, inflater->output + inflater->filled - kept, kept);
    inflater->filled = kept;
    while (inflater->state != AT_END && inflater->filled < HISTORY + PIECE) {
        size_t before = inflater->filled;
        inflater->state = steps[inflater->state](inflater);
        if (has_overrun(inflater) || context_failed(inflater->packed.region.source->context)) {
            inflater->filled = before;
            inflater->state = AT_END;
        }
    }
    return cursor_over(inflater->output + kept, inflater->filled - kept, false);
}

struct inflater *inflater_create(struct region packed)
{
    struct inflater *inflater =
        mem_alloc_as(packed.source->context, MEMORY_INPUT, sizeof *inflater);
    if (inflater)
        inflater->packed = window_over(packed, 32 * KIB, false);
    return inflater;
}

void inflater_destroy(struct inflater *inflater)
{
    if (!inflater)
        return;
    window_release(&inflater->packed);
    mem_free(inflater->packed.region.source->context, inflater);
}
