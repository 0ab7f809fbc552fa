// Asynchronous copies to local memory, and products that groups of four warps start and later await.

// Where the tensor cores expect a byte of lines that are `block` bytes long.
INLINE uint shuffled(uint offset, uint block) { return offset ^ offset >> 3 & block - 16; }

// Of the bytes that are copied, those from `valid` on become zero.
#define COPIER(name, bytes, cache) \
    INLINE void copy##name(uint target, __global const void *source) { \
        asm volatile("cp.async." #cache ".shared.global [%0], [%1], " #bytes ";" \
                     : : "r"(target), "l"(source) : "memory"); \
    } \
    INLINE void copy_part##name(uint target, __global const void *source, int valid) { \
        asm volatile("cp.async." #cache ".shared.global [%0], [%1], " #bytes ", %2;" \
                     : : "r"(target), "l"(source), "r"(clamp(valid, 0, bytes)) : "memory"); \
    }

COPIER(4, 4, ca)
COPIER(8, 8, ca)
COPIER(16, 16, cg)
// What a compute unit reads again and again passes through the nearest cache.
COPIER(_near, 16, ca)

#define END_COPIES() asm volatile("cp.async.commit_group;" : : : "memory")

// All but the thread's latest `pending` sets of copies. After a barrier, the tensor cores see them.
#define AWAIT_COPIES(pending) \
    asm volatile("cp.async.wait_group " #pending "; fence.proxy.async.shared::cta;" : : : "memory")

#define AWAIT_TURN(team) asm volatile("bar.sync %0, 256;" : : "r"(2 + (team)) : "memory")
#define PASS_TURN(team) asm volatile("bar.arrive %0, 256;" : : "r"(2 + (team)) : "memory")

#define BEGIN_PRODUCTS() asm volatile("/*@ wgmma.fence.sync.aligned; @*/" : : : "memory")
#define END_PRODUCTS() asm volatile("/*@ wgmma.commit_group.sync.aligned; @*/" : : : "memory")
#define AWAIT_PRODUCTS() asm volatile("/*@ wgmma.wait_group.sync.aligned 0; @*/" : : : "memory")

// Keeps the compiler from moving a use of the sums across the waits.
#define PIN(sums, count) \
    _Pragma("unroll") for (int at = 0; at < count; at++) asm volatile("" : "+r"(sums[at]) : : "memory")

// The same value in every thread of a warp, which the assembler then keeps in one register for them all.
INLINE uint uniform(uint value) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
    return value;
}
