// Vectors of 16 lanes. AVX512, AVX2 and VNNI say which instructions may stand in for the portable forms.

#define LANE_NUMBERS ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
// A lane that is not valid may hold any position, and must still stay within the table.
#define SEGMENT(value) ((((value) >> 8) + 128) & 255)
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), \
                     f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#define UNALIGNED(V) __global unaligned_##V *
#define LOAD(T, address) (*(UNALIGNED(T##16))(address))
#define STORE(T, address, value) (*(UNALIGNED(T##16))(address) = (value))
#define CONVERT(V, value) __builtin_convertvector(value, V)

// The lanes in which a comparison is true, which gives -1 there.
#if __has_builtin(__builtin_reduce_add)
#define COUNT(flags) (-__builtin_reduce_add(flags))
#else
#define COUNT(flags) ({ \
    __auto_type all = flags; \
    int count = 0; \
    for (int lane = 0; lane < vec_step(all); lane++) count -= all[lane]; \
    count; \
})
#endif

// Broad vectors fill several registers, whose independent work hides each other's latency.
#define OVERLOAD INLINE __attribute__((overloadable))
#define BROAD(T, lanes) \
    typedef T T##lanes __attribute__((ext_vector_type(lanes))); \
    typedef T##lanes __attribute__((aligned(1), may_alias)) unaligned_##T##lanes; \
    OVERLOAD T##lanes min(T##lanes a, T##lanes b) { return a < b ? a : b; } \
    OVERLOAD T##lanes max(T##lanes a, T##lanes b) { return a > b ? a : b; } \
    OVERLOAD T##lanes clamp(T##lanes a, T##lanes low, T##lanes high) { return min(max(a, low), high); } \
    OVERLOAD T##lanes clz(T##lanes a) { return (T##lanes)(clz(a.lo), clz(a.hi)); }
#define BROAD_VECTORS(T) BROAD(T, 32) BROAD(T, 64)

BROAD_VECTORS(char)
BROAD_VECTORS(uchar)
BROAD_VECTORS(short)
BROAD_VECTORS(ushort)
BROAD_VECTORS(int)
BROAD_VECTORS(uint)
BROAD_VECTORS(long)

// Of each 16 lanes, a vector of longs holds the even ones and then the odd ones. Those are the two halves of
// each 64 bits of a vector of ints, so converting moves nothing across a register, which would be slow.
OVERLOAD long16 widened(int16 a) {
    return (long16)(as_long8(as_ulong8(a) << 32) >> 32, as_long8(a) >> 32);
}
OVERLOAD long16 widened(uint16 a) { return (long16)(as_long8(a) & 0xffffffff, as_long8(as_ulong8(a) >> 32)); }
OVERLOAD int16 narrowed(long16 a) {
    return __builtin_shufflevector(
        as_int16(a.lo), as_int16(as_ulong8(a.hi) << 32), 0, 17, 2, 19, 4, 21, 6, 23, 8, 25, 10, 27, 12, 29, 14, 31
    );
}
OVERLOAD long16 evens_first(long16 a) { return (long16)(a.even, a.odd); }
OVERLOAD long16 in_order(long16 a) { return a.s08192a3b4c5d6e7f; }

#define IN_HALVES(function, To, From) \
    OVERLOAD To##32 function(From##32 a) { return (To##32)(function(a.lo), function(a.hi)); } \
    OVERLOAD To##64 function(From##64 a) { return (To##64)(function(a.lo), function(a.hi)); }

IN_HALVES(widened, long, int)
IN_HALVES(widened, long, uint)
IN_HALVES(narrowed, int, long)
IN_HALVES(evens_first, long, long)
IN_HALVES(in_order, long, long)

INLINE int16 lanes_below(int valid) { return LANE_NUMBERS < (int16)valid; }

#if AVX512
#define STORE_FIRST(move, address, value, valid) \
    __asm__ volatile(move " %1, (%0)%{%2%}" \
                     : : "r"(address), "v"(value), "Yk"((ushort)((1u << (valid)) - 1)) : "memory")
#define STORE_PART_char(address, value, valid) STORE_FIRST("vmovdqu8", address, value, valid)
#define STORE_PART_uchar STORE_PART_char
#define STORE_PART_short(address, value, valid) STORE_FIRST("vmovdqu16", address, value, valid)
#define STORE_PART_ushort STORE_PART_short
#define STORE_PART_int(address, value, valid) STORE_FIRST("vmovdqu32", address, value, valid)
#define STORE_PART_long(address, value, valid) \
    STORE_FIRST("vmovdqu64", address, value.lo, valid); \
    STORE_FIRST("vmovdqu64", address + 8, value.hi, max(valid - 8, 0))
#define STORE_PART(T, address, value, valid) STORE_PART_##T(address, value, valid)
#else
#define STORE_PART(T, address, value, valid) \
    scatter_##T(address, convert_long16(LANE_NUMBERS), value, valid, 0)
#endif

#define STRIDED_LANE(lane) address[(lane < valid ? lane : 0) * stride]
#define GATHERED_LANE(lane) address[safe[lane]]

#define ACCESSORS(T) \
    typedef T##16 __attribute__((aligned(1), may_alias)) unaligned_##T##16; \
    INLINE T##16 load_within_##T(__global const T *address, __global const T *array, long size) { \
        long start = address - array; \
        if (__builtin_expect(start >= 0 && start <= size - 16, 1)) return LOAD(T, address); \
        union { T##16 all; T lane[16]; } part = {(T##16)0}; \
        _Pragma("unroll 1") for (long at = max(start, 0L); at < min(start + 16, size); at++) \
            part.lane[at - start] = array[at]; \
        return part.all; \
    } \
    INLINE T##16 strided_##T(__global const T *address, long stride, int valid) { \
        if (valid == 16) return (T##16)(EACH_LANE(STRIDED_LANE)); \
        union { T##16 all; T lane[16]; } part = {(T##16)0}; \
        _Pragma("unroll 1") for (int lane = 0; lane < valid; lane++) \
            part.lane[lane] = address[lane * stride]; \
        return part.all; \
    } \
    INLINE T##16 gather_##T(__global const T *address, long16 offsets, int valid) { \
        long16 safe = convert_long16(lanes_below(valid)) ? offsets : (long16)offsets.s0; \
        return (T##16)(EACH_LANE(GATHERED_LANE)); \
    } \
    INLINE void scatter_##T(__global T *address, long16 offsets, T##16 value, int valid, int add) { \
        union { T##16 all; T lane[16]; } values = {value}; \
        union { long16 all; long lane[16]; } places = {offsets}; \
        _Pragma("unroll 1") for (int lane = 0; lane < valid; lane++) \
            address[places.lane[lane]] = values.lane[lane] + (add ? address[places.lane[lane]] : 0); \
    } \
    INLINE void store_##T(__global T *address, T##16 value, int valid) { \
        if (valid == 16) STORE(T, address, value); \
        else { STORE_PART(T, address, value, valid); } \
    } \
    INLINE void add_##T(__global T *address, T value) { *address += value; }

ACCESSORS(char)
ACCESSORS(uchar)
ACCESSORS(short)
ACCESSORS(ushort)
ACCESSORS(int)
ACCESSORS(long)

#define PLUS(a, b) ((a) + (b))
#define ACROSS(name, T, combine) \
    INLINE T name##_across_##T(T##16 lanes) { \
        T##8 eight = combine(lanes.lo, lanes.hi); \
        T##4 four = combine(eight.lo, eight.hi); \
        T##2 two = combine(four.lo, four.hi); \
        return combine(two.lo, two.hi); \
    }

ACROSS(add, int, PLUS)
ACROSS(add, long, PLUS)
ACROSS(max, int, max)
ACROSS(max, long, max)

// Each lane holds two 16-bit integers. Returns sum plus their dot product, modulo 2^32.
INLINE int16 dot_shorts(int16 sum, int16 a, int16 b) {
#if AVX512 && VNNI
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    int16 pairs;
#if AVX512
    __asm__("vpmaddwd %2, %1, %0" : "=v"(pairs) : "v"(a), "v"(b));
#elif AVX2
    int8 low, high;
    __asm__("vpmaddwd %2, %1, %0" : "=x"(low) : "x"(a.lo), "x"(b.lo));
    __asm__("vpmaddwd %2, %1, %0" : "=x"(high) : "x"(a.hi), "x"(b.hi));
    pairs = (int16)(low, high);
#else
    pairs = as_int16(as_uint16((a << 16 >> 16) * (b << 16 >> 16)) + as_uint16((a >> 16) * (b >> 16)));
#endif
    return as_int16(as_uint16(sum) + as_uint16(pairs));
#endif
}

#define PAIR(lane) lane, lane + 16

INLINE int16 paired(short16 a, short16 b) {
    return __builtin_astype(__builtin_shufflevector(a, b, EACH_LANE(PAIR)), int16);
}

// Processors interleave within blocks of 128 bits, so the sums lie in that order until `unzipped`.
#define ZIP4(first) first, first + 32, first + 1, first + 33, first + 2, first + 34, first + 3, first + 35
#define ZIP(a, b, first) __builtin_astype( \
    __builtin_shufflevector(a, b, ZIP4(first), ZIP4(first + 8), ZIP4(first + 16), ZIP4(first + 24)), int16)

INLINE int32 dot_zipped(int32 sums, short32 a, short32 b, int weights) {
    return (int32)(dot_shorts(sums.lo, ZIP(a, b, 0), weights), dot_shorts(sums.hi, ZIP(a, b, 4), weights));
}

INLINE int32 unzipped(int32 sums) {
    int16 low = sums.lo, high = sums.hi;
    return (int32)(low.s0123, high.s0123, low.s4567, high.s4567,
                   low.s89ab, high.s89ab, low.scdef, high.scdef);
}

#if AVX512
// 64 points of a table fit two registers, from which one instruction picks both neighbours for every lane.
INLINE int16 pick_points(__global const short *points, int16 places) {
    __asm__("vpermi2w %2, %1, %0" : "+v"(places) : "v"(LOAD(int, points)), "v"(LOAD(int, points + 32)));
    return places;
}

INLINE int16 choose_shorts(int16 places, int bit, int16 clear, int16 set) {
    uint mask;
    __asm__("vptestmw %2, %1, %0" : "=k"(mask) : "v"(places), "v"((int16)(bit * 0x10001)));
    __asm__("vpblendmw %2, %1, %0%{%3%}" : "=v"(clear) : "v"(clear), "v"(set), "Yk"(mask));
    return clear;
}

INLINE int16 ends_of(__global const short *table, int16 segment) {
    int16 places = (segment | segment << 16) + 0x10000;
    int16 low = choose_shorts(places, 64, pick_points(table, places), pick_points(table + 64, places));
    int16 high =
        choose_shorts(places, 64, pick_points(table + 128, places), pick_points(table + 192, places));
    return choose_shorts(places, 256, choose_shorts(places, 128, low, high), (int16)table[256] << 16);
}
#else
#define POINTS_OF_LANE(lane) SEGMENT_ENDS(table, segment[lane])

INLINE int16 ends_of(__global const short *table, int16 segment) { return (int16)(EACH_LANE(POINTS_OF_LANE)); }
#endif

INLINE int16 look_up_lanes(__global const short *table, int16 value) {
    int16 segment = SEGMENT(value), part = value & 255;
    return dot_shorts((int16)128, ends_of(table, segment), (part << 16) + 256 - part) >> 8;
}
