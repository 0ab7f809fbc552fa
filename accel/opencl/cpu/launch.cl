
// The kernel for an OpenCL driver: each of its groups is one worker of workers.cl.

#define ARRIVED(job) COUNTER(job, 128)
#define LEFT(job) COUNTER(job, 384)

static inline void do_task(const Job *job, __global const long *row, long task, __global char *scratch) {
    call_routine(row[ROUTINE], task, job->memory, scratch, row + ENTRIES);
}

static inline void relax(uint tries) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

// The hint says that the code has its vectors already. Without it, Intel's driver spends minutes making more.
__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(int16))) void run(
    __global char *memory, __global const long *table, __global ulong *marks, long repeat
) {
    Job job = {memory, table, marks};
    work(&job, repeat, INCREASE(ARRIVED(&job), 1));
    if (INCREASE(LEFT(&job), 1) == get_global_size(0) - 1) {
        *ARRIVED(&job) = *LEFT(&job) = 0;
        end_run(&job, repeat);
    }
}
