// What groups of threads call. PTX says that NVIDIA's assembly language may be used, and AMPERE that
// the instructions of that generation may.

#if AMPERE
// In a chain, a routine may have fewer `threads` than its `group`.
#define SYNCHRONISE() \
    if (threads == group) barrier(CLK_LOCAL_MEM_FENCE); \
    else asm volatile("bar.sync 1, %0;" : : "r"(threads) : "memory")
#define HOLD(value) asm volatile("" : : "r"(value))

INLINE void prefetch_near(__global const void *address) {
    asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}
#else
#define SYNCHRONISE() barrier(CLK_LOCAL_MEM_FENCE)
#endif

// For a branch that is seldom taken. The compiler must not turn it into instructions that always run.
INLINE int saturate_rarely(int value, int low, int high, int *saturated) {
#if PTX
    asm volatile("" : "+r"(value));
#endif
    int limited = clamp(value, low, high);
    *saturated += limited != value;
    return limited;
}

// OpenCL's own forms of these cost further instructions, for operands that cannot occur.
#if AMPERE
#define INSTRUCTION(T, text, constraint, ...) T result; asm(text : constraint(result) : __VA_ARGS__); return result
INLINE int highest_bit(uint x) { INSTRUCTION(int, "bfind.u32 %0, %1;", "=r", "r"(x)); }
INLINE int half_step(int n) { INSTRUCTION(int, "shf.l.clamp.b32 %0, 0x80000000, 0, %1;", "=r", "r"(n)); }
INLINE int shifted_int(int x, int n) { INSTRUCTION(int, "shr.s32 %0, %1, %2;", "=r", "r"(x), "r"(n)); }
INLINE long shifted_long(long x, int n) { INSTRUCTION(long, "shr.s64 %0, %1, %2;", "=l", "l"(x), "r"(n)); }
#else
INLINE int highest_bit(uint x) { return 31 - clz(x); }
INLINE int half_step(int n) { return 1U << n >> 1; }
INLINE int shifted_int(int x, int n) { return x >> n; }
INLINE long shifted_long(long x, int n) { return x >> n; }
#endif

// The ends of a segment weigh `256 - part` and `part`. One of the 256 goes apart, so that the rest fit bytes.
INLINE int look_up_alone(__global const short *table, int value) {
#if AMPERE
    int ends = SEGMENT_ENDS(table + 256, value >> 8), sum;
    asm("dp2a.lo.s32.u32 %0, %1, 1, 128;" : "=r"(sum) : "r"(ends));
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(ends), "r"((value & 255) * 255 + 255));
    return sum >> 8;
#else
    return look_up(table, value);
#endif
}

INLINE void add_int(__global int *address, int value) { atomic_add(address, value); }
INLINE void add_long(__global long *address, long value) { add_atomically((__global uint *)address, value); }

#define ADD_WITHIN_WORD(T) \
    INLINE void add_##T(__global T *address, T value) { \
        int place = (size_t)address % 4 / sizeof(T); \
        volatile __global uint *word = (__global uint *)(address - place); \
        union { uint all; T part[4 / sizeof(T)]; } sum; \
        uint old; \
        do { \
            sum.all = old = *word; \
            sum.part[place] += value; \
        } while (atomic_cmpxchg(word, old, sum.all) != old); \
    }

ADD_WITHIN_WORD(char)
ADD_WITHIN_WORD(uchar)
ADD_WITHIN_WORD(short)

// Four of the eight bytes of two words, each named by a hexadecimal digit of `choice`.
INLINE uint pick_bytes(uint a, uint b, uint choice) {
    uint picked = 0;
#if PTX
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(choice));
#else
    _Pragma("unroll") for (int place = 0; place < 4; place++) {
        uint source = choice >> 4 * place & 7;
        picked |= ((source < 4 ? a : b) >> 8 * (source & 3) & 255) << 8 * place;
    }
#endif
    return picked;
}

INLINE void prefetch_line(__global const void *address) {
#if PTX
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// A mask of the first `count` bytes of a word.
INLINE uint first_bytes(int count) { return count >= 4 ? ~0u : (1u << 8 * max(count, 0)) - 1; }

// A plane holds 64 bytes of each line, in four chunks of 16. They are shuffled so that the same chunk
// lies in other memory banks for eight neighbouring lines, and also for eight lines that are 4 apart.
INLINE int chunk_offset(int line, int chunk) {
    int shuffle = (line >> 2 & 1) | ((line ^ line >> 2) & 2) | (line >> 2 & 4);
    return ((line << 2 | chunk) ^ shuffle) << 4;
}

#if PTX
// Each thread names one chunk of a line, and receives a word from each of the warp's four sets of eight.
INLINE uint4 load_fragments(__local const char *chunk) {
    uint a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"((uint)(size_t)chunk) : "memory");
    return (uint4)(a, b, c, d);
}

// The warp's 16 x 8 sums over 32 terms. The names say whether the rows and the columns are signed.
#define MULTIPLIER(rows, columns) \
    INLINE int4 multiply_##rows##_##columns(int4 sums, uint4 a, uint2 b) { \
        int x = sums.x, y = sums.y, z = sums.z, w = sums.w; \
        asm("mma.sync.aligned.m16n8k32.row.col.s32." #rows "." #columns ".s32 " \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
            : "+r"(x), "+r"(y), "+r"(z), "+r"(w) \
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y)); \
        return (int4)(x, y, z, w); \
    }

MULTIPLIER(s8, s8)
MULTIPLIER(s8, u8)
MULTIPLIER(u8, s8)
MULTIPLIER(u8, u8)
#endif
