// Panels: the operands of a product, packed. A panel holds `words` rows of `pitch` 32-bit words, and each
// word holds two 16-bit or four 8-bit terms of one line.

#define SHARED static __attribute__((noinline))
#define ADD_TO(address, value) STORE(int, address, LOAD(int, address) + (value))

#if VNNI
INLINE int16 dot_bytes(int16 sum, int16 unsigned_bytes, int16 signed_bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

// Moving the other operand by 128, to suit its place in dot_bytes, adds this much to each line's sums.
SHARED void measure_excess(
    __global int *excess, __global const int *panel, int pitch, int lines, int words, int is_signed
) {
    for (int line = 0; line < lines; line += 16) {
        int16 sum = 0, moved = 0x80808080;
        for (int word = 0; word < words; word++) {
            int16 terms = LOAD(int, panel + word * pitch + line);
            sum = is_signed ? dot_bytes(sum, moved, terms) : dot_bytes(sum, terms, moved);
        }
        STORE(int, excess + line, sum);
    }
}
#endif

// Sixteen words from contiguous terms, named by the terms' type and their count in a word.
#define WIDENED(T, address) \
    (int16)(as_int8(convert_short16(LOAD(T, address))), as_int8(convert_short16(LOAD(T, address + 16))))
INLINE int16 words_short2(__global const short *address) { return LOAD(int, address); }
INLINE int16 words_char2(__global const char *address) { return WIDENED(char, address); }
INLINE int16 words_uchar2(__global const uchar *address) { return WIDENED(uchar, address); }
INLINE int16 words_char4(__global const char *address) { return LOAD(int, address); }
INLINE int16 words_uchar4(__global const uchar *address) { return LOAD(int, address); }

// One word of a row in every lane: as it lies, or with two bytes widened to 16 bits.
typedef int __attribute__((aligned(1), may_alias)) unaligned_word;

INLINE int16 word_at(__global const void *address) {
    int16 words = *(__global const unaligned_word *)address;
#if AVX512
    // Or the compiler works on the scalar, and broadcasts from a general register, which is slow.
    __asm__("" : "+v"(words));
#endif
    return words;
}

#define FOUR_PAIRS(at) at, 64, at + 1, 64, at, 64, at + 1, 64, at, 64, at + 1, 64, at, 64, at + 1, 64

INLINE int16 pair_of_uchar(__global const void *address) {
    uchar64 bytes = __builtin_astype(word_at(address), uchar64);
    return __builtin_astype(
        __builtin_shufflevector(
            bytes, (uchar64)0, FOUR_PAIRS(0), FOUR_PAIRS(16), FOUR_PAIRS(32), FOUR_PAIRS(48)
        ),
        int16
    );
}

INLINE int16 pair_of_char(__global const void *address) {
    return __builtin_astype(__builtin_astype(pair_of_uchar(address), short32) << 8 >> 8, int16);
}

INLINE int16 pair_of_short(__global const void *address) { return word_at(address); }

#define UNZIP(from, to) \
    _Pragma("unroll") for (int pair = 0; pair < 8; pair++) { \
        to[pair] = (int16)(from[2 * pair].even, from[2 * pair + 1].even); \
        to[pair + 8] = (int16)(from[2 * pair].odd, from[2 * pair + 1].odd); \
    }

// Packs up to 16 lines, `stride` apart, whose terms are contiguous.
#define TRANSPOSER(T, count) \
    SHARED void transpose_##T##count( \
        __global int *panel, long pitch, __global const T *source, long stride, \
        int lines, int words, int flip \
    ) { \
        _Pragma("unroll 1") for (int first = 0; first < words; first += 16) { \
            int16 block[16], other[16]; \
            _Pragma("unroll") for (int line = 0; line < 16; line++) \
                block[line] = words_##T##count(source + min(line, lines - 1) * stride + first * count); \
            UNZIP(block, other) UNZIP(other, block) UNZIP(block, other) UNZIP(other, block) \
            _Pragma("unroll") for (int word = 0; word < 16; word++) \
                if (first + word < words) \
                    store_words(panel + (first + word) * pitch, block[word] ^ flip, lines); \
        } \
    }

INLINE void store_words(__global int *address, int16 words, int valid) {
#if AVX512
    STORE_PART(int, address, words, valid);
#else
    // A panel belongs to one task, so the words beyond can be written back as they are.
    STORE(int, address, valid == 16 ? words : lanes_below(valid) ? words : LOAD(int, address));
#endif
}

TRANSPOSER(short, 2)
TRANSPOSER(char, 2)
TRANSPOSER(uchar, 2)
TRANSPOSER(char, 4)
TRANSPOSER(uchar, 4)

SHARED void keep_bits(__global int *words, int lines, int mask) {
    _Pragma("unroll 1") for (int line = 0; line < lines; line++) words[line] &= mask;
}

// By Cauchy and Schwarz, a sum of products is at most the product of its operands' norms. So the largest
// norms of a panel's short and long blocks of words say for how long 32 bits can hold a sum.
#define SHORT_BLOCK 4
#define LONG_BLOCK 32

INLINE float norm_bound(int16 energies, int words) {
    // Terms are divided by 8 before they are squared, which takes less than 1 from each.
    return 8 * (sqrt((float)max_across_int(energies)) + sqrt(2.0f * words));
}

#define SHIFT_SHORTS(words, count) \
    (int16)(as_int8(as_short16((words).lo) >> count), as_int8(as_short16((words).hi) >> count))

SHARED void measure_norms(__global int *norms, __global int *panel, int pitch, int lines, int words) {
    int padded = (words + SHORT_BLOCK - 1) / SHORT_BLOCK * SHORT_BLOCK;
    _Pragma("unroll 1") for (int at = words * pitch; at < padded * pitch; at += 16)
        STORE(int, panel + at, 0);
    int16 most_short = 0, most_long = 0;
    _Pragma("unroll 1") for (int line = 0; line < lines; line += 16) {
        int16 short_blocks = 0, long_blocks = 0;
        _Pragma("unroll 1") for (int start = 0; start < words; start += LONG_BLOCK) {
            int16 long_energy = 0;
            long stop = min(start + LONG_BLOCK, words);
            _Pragma("unroll 1") for (long at = start; at < stop; at += SHORT_BLOCK) {
                int16 energy = 0;
                _Pragma("unroll") for (int word = 0; word < SHORT_BLOCK; word++) {
                    int16 terms = SHIFT_SHORTS(LOAD(int, panel + (at + word) * pitch + line), 3);
                    energy = dot_shorts(energy, terms, terms);
                }
                short_blocks = max(short_blocks, energy);
                long_energy += energy;
            }
            long_blocks = max(long_blocks, long_energy);
        }
        most_short = max(most_short, short_blocks & lanes_below(lines - line));
        most_long = max(most_long, long_blocks & lanes_below(lines - line));
    }
    norms[0] = as_int(norm_bound(most_short, SHORT_BLOCK));
    norms[1] = as_int(norm_bound(most_long, LONG_BLOCK));
}

// The words that a sum can take between carries. The limit leaves room for 2^16 and for rounding.
INLINE int safe_words(__global const int *a, __global const int *b, int proved) {
    int short_blocks = 2.14e9f / (as_float(a[0]) * as_float(b[0]));
    int long_blocks = 2.14e9f / (as_float(a[1]) * as_float(b[1]));
    return max(max(short_blocks * SHORT_BLOCK, long_blocks * LONG_BLOCK), proved);
}

// Whether a whole sum surely lies within 7 * 2^28.
INLINE bool is_narrow(__global const int *a, __global const int *b, int words) {
    return as_float(a[1]) * as_float(b[1]) * ((words + LONG_BLOCK - 1) / LONG_BLOCK) < 1.87e9f;
}

// Where even a short block may overflow, the columns are multiplied twice: their low and their high bytes.
#define PERIOD_OF_BYTES 128

SHARED void split_bytes(__global int *halves, __global const int *panel, int size) {
    _Pragma("unroll 1") for (int at = 0; at < size; at += 16) {
        STORE(int, halves + at, LOAD(int, panel + at) & 0x00ff00ff);
        STORE(int, halves + size + at, SHIFT_SHORTS(LOAD(int, panel + at), 8));
    }
}

INLINE void clear(__global int *words, int count) {
    // Volatile, or it becomes a call of the C library.
    _Pragma("unroll 8") for (int at = 0; at < count; at += 16) *(volatile __global int16 *)(words + at) = 0;
}
