// The built-in functions that an OpenCL driver would supply: those that generated code calls, and the other
// common ones on integers, which a user's own primitive may call. Clang's header has the types and `as_*`.

#include <opencl-c-base.h>

#define BUILTIN static inline __attribute__((always_inline, overloadable))

#define atomic_add(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define sqrt __builtin_sqrtf

#define convert_char16(value) __builtin_convertvector(value, char16)
#define convert_uchar16(value) __builtin_convertvector(value, uchar16)
#define convert_short16(value) __builtin_convertvector(value, short16)
#define convert_ushort16(value) __builtin_convertvector(value, ushort16)
#define convert_int16(value) __builtin_convertvector(value, int16)
#define convert_uint16(value) __builtin_convertvector(value, uint16)
#define convert_long16(value) __builtin_convertvector(value, long16)
#define convert_ulong16(value) __builtin_convertvector(value, ulong16)

#define ORDERING(V) \
    BUILTIN V min(V a, V b) { return a < b ? a : b; } \
    BUILTIN V max(V a, V b) { return a > b ? a : b; } \
    BUILTIN V clamp(V a, V low, V high) { return min(max(a, low), high); }

// These have one form for scalars and vectors. U is the unsigned type of V's size.
#define ARITHMETIC(V, U) \
    ORDERING(V) \
    BUILTIN U abs_diff(V a, V b) { return as_##U(max(a, b)) - as_##U(min(a, b)); } \
    BUILTIN U abs(V a) { return abs_diff(a, (V)0); } \
    BUILTIN V hadd(V a, V b) { return (a >> 1) + (b >> 1) + (a & b & (V)1); } \
    BUILTIN V rhadd(V a, V b) { return (a >> 1) + (b >> 1) + ((a | b) & (V)1); } \
    BUILTIN V mul24(V a, V b) { return a * b; } \
    BUILTIN V mad24(V a, V b, V c) { return a * b + c; } \
    BUILTIN V bitselect(V a, V b, V mask) { return (a & ~mask) | (b & mask); } \
    BUILTIN V select(V a, V b, V condition) { return condition ? b : a; }

// The compiler makes one vector instruction of the sixteen scalar ones, where the processor has it.
#define BY_LANES(T, function) \
    BUILTIN T##16 function(T##16 a) { \
        _Pragma("unroll") for (int lane = 0; lane < 16; lane++) a[lane] = function(a[lane]); \
        return a; \
    }

#define INTEGER(T, U, count_zeros, counted_bits) \
    ARITHMETIC(T, U) \
    ARITHMETIC(T##16, U##16) \
    ORDERING(T##2) ORDERING(T##4) ORDERING(T##8) \
    BUILTIN T##16 min(T##16 a, T b) { return min(a, (T##16)b); } \
    BUILTIN T##16 max(T##16 a, T b) { return max(a, (T##16)b); } \
    BUILTIN T##16 clamp(T##16 a, T low, T high) { return clamp(a, (T##16)low, (T##16)high); } \
    BUILTIN T clz(T a) { return (a ? count_zeros((U)a) : counted_bits) - (counted_bits - 8 * (int)sizeof(T)); } \
    BUILTIN T popcount(T a) { return __builtin_popcountl((U)a); } \
    BY_LANES(T, clz) \
    BY_LANES(T, popcount)

INTEGER(char, uchar, __builtin_clz, 32)
INTEGER(uchar, uchar, __builtin_clz, 32)
INTEGER(short, ushort, __builtin_clz, 32)
INTEGER(ushort, ushort, __builtin_clz, 32)
INTEGER(int, uint, __builtin_clz, 32)
INTEGER(uint, uint, __builtin_clz, 32)
INTEGER(long, ulong, __builtin_clzl, 64)

