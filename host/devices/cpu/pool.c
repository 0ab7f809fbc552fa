// The process's thread pool. It follows workers.cl, whose `work` each thread calls.
//
// The thread that calls `run_job` is worker 0, and helpers join it if they come in time. After a job they
// spin for a moment before they sleep, because waking a core takes longer than a small program does.

#define MOST_WORKERS 1024
#define SPIN_NANOSECONDS 200000

typedef struct {
    Job job;
    void (*call_routine)(int number, long task, char *memory, char *scratch, const long *entries);
} LibraryJob;

static inline void do_task(const Job *job, const long *row, long task, char *scratch) {
    ((const LibraryJob *)job)->call_routine(row[ROUTINE], task, job->memory, scratch, row + ENTRIES);
}

// The thread that is waited for may be waiting for this core, which is therefore offered now and then.
static inline void relax(uint tries) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if (tries % 128 == 0) sched_yield();
}

// The pool's state holds the number of the latest job, whether helpers may still join it, and how many have.
#define NEXT_JOB (1UL << 32)
#define OPEN (1UL << 31)
#define AT_WORK (OPEN - 1)

typedef struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wakeup;
    atomic_bool is_asleep;
    int avoided_core;
} __attribute__((aligned(128))) Helper;

static struct {
    // Jobs that need helpers take turns.
    pthread_mutex_t turn;
    // Helpers are numbered from 1 to this.
    int started;
#if defined(__linux__)
    cpu_set_t cores;
#endif
    __attribute__((aligned(128))) atomic_ulong state;
    const Job *job;
    long repeat;
    int callers_core;
    atomic_int workers;
    Helper helpers[MOST_WORKERS];
} pool;

// Runs when the library is loaded, and again in a forked child, which has none of the helpers.
__attribute__((constructor)) void reset_pool(void) {
    pthread_mutex_init(&pool.turn, NULL);
    pool.started = 0, pool.state = 0;
}

static long nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Linux likes to wake a thread on the core of the one that wakes it, and a short job ends before they part.
static void keep_off_callers_core(Helper *helper) {
#if defined(__linux__)
    if (helper->avoided_core == pool.callers_core || pool.callers_core < 0) return;
    cpu_set_t others = pool.cores;
    CPU_CLR(helper->avoided_core = pool.callers_core, &others);
    if (CPU_COUNT(&others)) pthread_setaffinity_np(helper->thread, sizeof others, &others);
#endif
}

// Each worker wakes two more, so that the caller does not spend its time on a hundred.
static void wake_next(int me) {
    for (int number = 2 * me + 1; number <= 2 * me + 2 && number < pool.workers; number++) {
        Helper *helper = &pool.helpers[number];
        keep_off_callers_core(helper);
        if (!helper->is_asleep) continue;
        pthread_mutex_lock(&helper->lock);
        helper->is_asleep = false;
        pthread_mutex_unlock(&helper->lock);
        pthread_cond_signal(&helper->wakeup);
    }
}

static bool is_wanted(int me, ulong state, ulong last_job) {
    return state & OPEN && state / NEXT_JOB != last_job && me < pool.workers;
}

static void fall_asleep(int me, ulong last_job) {
    Helper *helper = &pool.helpers[me];
    pthread_mutex_lock(&helper->lock);
    helper->is_asleep = true;
    // A job that opened just before the line above wakes nobody.
    if (is_wanted(me, pool.state, last_job)) helper->is_asleep = false;
    while (helper->is_asleep) pthread_cond_wait(&helper->wakeup, &helper->lock);
    pthread_mutex_unlock(&helper->lock);
}

static void *help(void *number) {
    int me = (long)number;
    ulong last_job = 0;
    long idle_since = nanoseconds();
    for (uint tries = 1;; tries++) {
        ulong state = pool.state;
        if (is_wanted(me, state, last_job)) {
            if (!atomic_compare_exchange_weak(&pool.state, &state, state + 1)) continue;
            wake_next(me);
            work(pool.job, pool.repeat, me);
            pool.state--;
            last_job = state / NEXT_JOB, idle_since = nanoseconds(), tries = 1;
        } else if (tries % 32 == 0 && nanoseconds() - idle_since > SPIN_NANOSECONDS) {
            fall_asleep(me, last_job);
            idle_since = nanoseconds();
        }
        relax(tries);
    }
}

// If the system refuses a thread, the others steal its share.
static void start_helpers(int count) {
#if defined(__linux__)
    if (!pool.started && sched_getaffinity(0, sizeof pool.cores, &pool.cores)) CPU_ZERO(&pool.cores);
#endif
    // Helpers inherit this mask, so that signals go to Python's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.started < count && pool.started + 1 < MOST_WORKERS) {
        long number = pool.started + 1;
        Helper *helper = &pool.helpers[number];
        pthread_mutex_init(&helper->lock, NULL);
        pthread_cond_init(&helper->wakeup, NULL);
        helper->is_asleep = false, helper->avoided_core = -1;
        if (pthread_create(&helper->thread, NULL, help, (void *)number)) break;
        keep_off_callers_core(helper);
        pool.started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void run_job(const Job *job, long repeat) {
    int helpers = job->table[WORKERS] - 1;
    if (!helpers) {
        work(job, repeat, 0);
        end_run(job, repeat);
        return;
    }
    pthread_mutex_lock(&pool.turn);
#if defined(__linux__)
    pool.callers_core = sched_getcpu();
#endif
    if (pool.started < helpers) start_helpers(helpers);
    pool.job = job, pool.repeat = repeat;
    pool.workers = 1 + (helpers < pool.started ? helpers : pool.started);
    pool.state += NEXT_JOB + OPEN;
    wake_next(0);
    work(job, repeat, 0);
    pool.state -= OPEN;
    for (uint tries = 1; pool.state & AT_WORK; tries++) relax(tries);
    pthread_mutex_unlock(&pool.turn);
    end_run(job, repeat);
}
