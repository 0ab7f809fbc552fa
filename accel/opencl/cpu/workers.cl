// How workers share a sequence of routines. They run all of it without the host, since waking a core costs
// more than most routines do. This file is both OpenCL C, for launch.cl, and C, for the host's thread pool.
//
// Each worker first does its own share of a routine's tasks, so that data tend to stay in one core's
// caches, and then steals what is left of the others' shares. It waits only for tasks that a running worker
// has claimed, so this cannot deadlock, even if some workers start late or never.

// The table holds the count of workers, the offset and the size of their scratch memory, the count of steps,
// and the place of each step's row.
enum { WORKERS, SCRATCH, SCRATCH_EACH, STEPS, ROWS };

// A row holds a routine's number, its tasks, and the places in memory at which its buffers' offsets stand.
enum { ROUTINE, TASKS, ENTRIES };

// The first mark counts the steps of earlier runs. Then each task has one, MARK_WORDS apart.
#define MARK_WORDS 16

typedef struct {
    __global char *memory;
    __global const long *table;
    __global ulong *marks;
} Job;

// The code that follows this file defines these two.
static inline void do_task(const Job *job, __global const long *row, long task, __global char *scratch);
static inline void relax(uint tries);

#define READ(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define INCREASE(address, amount) __atomic_fetch_add(address, amount, __ATOMIC_ACQ_REL)

// A run's counters lie at the start of memory, in cache lines of their own. This one counts finished tasks.
#define COUNTER(job, byte) ((__global uint *)((job)->memory + (byte)))
#define DONE(job) COUNTER(job, 256)

// Stealing a task moves its data between cores, so a worker first waits for about a microsecond.
#define PATIENCE 64

static inline bool has_done(const Job *job, uint tasks) { return (int)(READ(DONE(job)) - tasks) >= 0; }

// A task's mark holds the last turn in which it was claimed.
static inline bool claim(const Job *job, int task, ulong turn) {
    __global ulong *mark = job->marks + MARK_WORDS * (task + 1);
    ulong last = __atomic_load_n(mark, __ATOMIC_RELAXED);
    if (last >= turn) return false;
    return __atomic_compare_exchange_n(mark, &last, turn, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static inline int first_task(int worker, int workers, int tasks) {
    return (worker * tasks + workers - 1) / workers;
}

static void work(const Job *job, long repeat, int me) {
    __global const long *table = job->table;
    __global char *scratch = job->memory + table[SCRATCH] + table[SCRATCH_EACH] * me;
    uint before = 0, patience = PATIENCE;
    ulong turn = job->marks[0];
    for (long round = 0; round < repeat; round++) {
        for (int step = 0; step < table[STEPS]; step++) {
            __global const long *row = table + table[ROWS + step];
            int tasks = row[TASKS], sharers = tasks < table[WORKERS] ? tasks : table[WORKERS];
            turn++;
            for (uint tries = 1; me < sharers && !has_done(job, before); tries++) relax(tries);
            before += tasks;
            for (int next = 0; me < sharers && next < sharers; next++) {
                for (uint tries = 1; next == 1 && tries < patience && !has_done(job, before); tries++)
                    relax(tries);
                if (next && has_done(job, before)) break;
                int owner = (me + next) % sharers, first = first_task(owner, sharers, tasks);
                int count = first_task(owner + 1, sharers, tasks) - first, taken = 0;
                // An owner goes up its share and others come down it, until they meet.
                for (; taken < count; taken++) {
                    int task = first + (next ? count - 1 - taken : taken);
                    if (!claim(job, task, turn)) break;
                    do_task(job, row, task, scratch);
                }
                if (taken) INCREASE(DONE(job), taken);
                // An owner that did nothing is probably not there.
                if (next) patience = taken == count ? 0 : PATIENCE;
            }
        }
    }
}

// Prepares for the next run, when every worker has left.
static void end_run(const Job *job, long repeat) {
    *DONE(job) = 0;
    job->marks[0] += repeat * job->table[STEPS];
}
