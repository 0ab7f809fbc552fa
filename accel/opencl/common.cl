// What the kernels of every device call.

#define INLINE static inline __attribute__((always_inline))

#if PTX
// NVIDIA's assembler can lose a negation that feeds a chain of minima or maxima, and errs in packed 16-bit
// arithmetic. So it sees neither a factor's sign nor that a value is narrow.
#define FACTOR(constant) ((constant) - 1 + hidden_one())
INLINE int hidden_one(void) {
    int groups_down;
    asm("mov.u32 %0, %%nctaid.y;" : "=r"(groups_down));
    return groups_down;
}
INLINE int opaque(int value) {
    asm("mov.b32 %0, %0;" : "+r"(value));
    return value;
}
#else
#define FACTOR(constant) (constant)
#define opaque(value) (value)
#endif

// A table holds its 257 points in 16 bits, a spare, and then both ends of each segment in one word.
#define SEGMENT_ENDS(table, segment) ((__global const int *)(table + 258))[segment]

// As accel.ir.primitives.interpolate does.
#define BETWEEN(left, right, value) ((left) + ((((right) - (left)) * ((value) & 255) + 128) >> 8))

INLINE int look_up(__global const short *table, int value) {
    int ends = SEGMENT_ENDS(table + 256, value >> 8);
    return BETWEEN(ends << 16 >> 16, ends >> 16, value);
}

// 64-bit atomics are optional in OpenCL, so the halves are added apart.
INLINE void add_atomically(volatile __global uint *halves, long value) {
    uint low = (uint)value;
    uint carry = atomic_add(halves, low) > ~low;
    uint high = (uint)(value >> 32) + carry;
    if (high) atomic_add(halves + 1, high);
}

// There are 64 counters, so that threads seldom wait for each other.
INLINE void count_saturations(__global char *memory, uint place, long count) {
    add_atomically((__global uint *)(memory + 2048 + place % 64 * 32), count);
}
