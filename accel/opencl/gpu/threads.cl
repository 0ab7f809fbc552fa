// What groups of threads call. PTX says that NVIDIA's assembly language may be used, and AMPERE that
// the instructions of that generation may.

#define SYNCHRONISE() barrier(CLK_LOCAL_MEM_FENCE)

#if AMPERE
// CUDA's driver runs these kernels, and assembles them itself. This exit, which is removed before that,
// spares OpenCL's compiler the same work. On Hopper a kernel starts as soon as the threads of the one before
// it have ended, and then waits for their writes. Starting it earlier spreads its groups unevenly.
#define BEGIN_KERNEL() asm volatile("exit; /*at once*/ /*@ griddepcontrol.wait; @*/" : : : "memory")

// `get_group_id` adds an offset that only OpenCL's launches set.
INLINE int group_number(void) {
    int number;
    asm("mov.u32 %0, %%ctaid.x;" : "=r"(number));
    return number;
}

// A fragment's words must lie in neighbouring registers. The assembler would move loaded ones there again
// for each product, but puts computed ones there once.
#define copied(word) ((word) * hidden_one())

#define HOLD(value) asm volatile("" : : "r"(value))

INLINE void prefetch_near(__global const void *address) {
    asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}
#else
#define BEGIN_KERNEL()
#define group_number() get_group_id(0)
#endif

// For a branch that is seldom taken. The compiler must not turn it into instructions that always run.
#if PTX
#define KEEP_HERE(value, constraint) asm volatile("" : constraint(value))
#else
#define KEEP_HERE(value, constraint)
#endif

#define SATURATE_RARELY(T, constraint) \
    INLINE T saturate_##T##_rarely(T value, T low, T high, bool counts, int *saturated) { \
        KEEP_HERE(value, constraint); \
        T limited = clamp(value, low, high); \
        *saturated += limited != value && counts; \
        return limited; \
    }

SATURATE_RARELY(int, "+r")
SATURATE_RARELY(long, "+l")

// OpenCL's own forms of these cost further instructions, for operands that cannot occur.
#if AMPERE
#define INSTRUCTION(T, text, constraint, ...) T result; asm(text : constraint(result) : __VA_ARGS__); return result
INLINE int highest_bit(uint x) { INSTRUCTION(int, "bfind.u32 %0, %1;", "=r", "r"(x)); }
INLINE long wide_product(int x, int y) { INSTRUCTION(long, "mul.wide.s32 %0, %1, %2;", "=l", "r"(x), "r"(y)); }
INLINE int half_step(int n) { INSTRUCTION(int, "shf.l.clamp.b32 %0, 0x80000000, 0, %1;", "=r", "r"(n)); }
INLINE int shifted_int(int x, int n) { INSTRUCTION(int, "shr.s32 %0, %1, %2;", "=r", "r"(x), "r"(n)); }
INLINE long shifted_long(long x, int n) { INSTRUCTION(long, "shr.s64 %0, %1, %2;", "=l", "l"(x), "r"(n)); }
#else
INLINE int highest_bit(uint x) { return 31 - clz(x); }
INLINE long wide_product(int x, int y) { return (long)x * y; }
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

// The value of the thread whose number differs in the bit `apart`, within a warp. All the group's threads call it.
#if AMPERE
INLINE int exchanged_int(int value, int apart, __local char *scratch) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(apart));
    return value;
}
INLINE long exchanged_long(long value, int apart, __local char *scratch) {
    return upsample(exchanged_int(value >> 32, apart, scratch), (uint)exchanged_int(value, apart, scratch));
}
#else
INLINE long exchanged_long(long value, int apart, __local char *scratch) {
    SYNCHRONISE();
    ((__local long *)scratch)[get_local_id(0)] = value;
    SYNCHRONISE();
    return ((__local long *)scratch)[get_local_id(0) ^ apart];
}
#define exchanged_int (int)exchanged_long
#endif

// A thread's sums of a fragment over four terms, from the words of its two rows and its two columns.
#define DOTS(rows, columns, Row, Column) \
    INLINE int4 dots_##rows##_##columns(uint2 a, uint2 b) { \
        int16 products = convert_int16(as_##Row##16(a.xxyy)) * convert_int16(as_##Column##16(b.xyxy)); \
        return products.s048c + products.s159d + products.s26ae + products.s37bf; \
    }

#if !AMPERE
DOTS(s8, s8, char, char)
DOTS(s8, u8, char, uchar)
DOTS(u8, s8, uchar, char)
DOTS(u8, u8, uchar, uchar)
#endif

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
