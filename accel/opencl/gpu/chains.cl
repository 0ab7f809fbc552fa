// Many routines in one launch. Groups draw their tasks in order, and start each when the routines before its
// own are done. A task waits only for groups that are running, so none hangs however few fit on the device.

typedef struct {
    uint drawn, after_drawn[31];
    uint done, after_done[30];
    uint length;
    // The task and its routine in two halves, and the number of earlier tasks that it need not wait for.
    uint2 tasks[1];
} Chain;

// NVIDIA's assembler can leave a warp divided at a routine's barriers, if it takes the chain's own to gather
// every warp, or if the chain ends from within its switch. This kind of barrier promises nothing about warps.
#define MEET() asm volatile("barrier.sync 0;" : : : "memory")

// The next task's number and its routine's, or task -1 after the last. The counters wrap to 0 at the end.
INLINE int2 next_task(__global Chain *chain, uint total, __local int2 *shared, bool has_worked) {
    MEET();
    if (get_local_id(0) == 0 && has_worked)
        asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" : : "l"(&chain->done), "r"(total - 1) : "memory");
    if (get_local_id(0) == 32) {
        uint ticket, done = 0, length = chain->length;
        asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(ticket) : "l"(&chain->drawn), "r"(total + (uint)get_num_groups(0) - 1) : "memory");
        int2 task = (int2)(-1, 0);
        if (ticket < total) {
            uint2 entry = ((__global uint2 *)chain->tasks)[ticket % length];
            task = (int2)(entry.x & 0xffff, entry.x >> 16);
            while (done < ticket - entry.y)
                asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(&chain->done) : "memory");
        }
        *shared = task;
    }
    MEET();
    return *shared;
}

// The thread's number, hidden so that no routine's addresses are worked out early and held through the others.
INLINE uint fresh_thread(void) {
    uint thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
}
