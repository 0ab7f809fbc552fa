/* Two programs on one engine, through a cache that only the driver's hooks keep in step with the memory.
 * `sum` adds its input to a state, and `twice` doubles its input. It prints each failed check.
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "sum_program.h"
#include "twice_program.h"

#define CHECK(condition) ((condition) ? 0 : printf("line %d: %s\n", __LINE__, #condition))
#define BYTES (2 * SUM_IMAGE_BYTES + TWICE_IMAGE_BYTES)
#define LINE 64

static uint32_t cache[BYTES / 4];
static char *memory;
static size_t maintained;
static accel_engine sum, twice;

static void copy_lines(char *to, const char *from, volatile void *start, size_t bytes) {
    const size_t offset = (size_t)((volatile char *)start - (char *)cache), first = offset / LINE * LINE;
    memcpy(to + first, from + first, (offset + bytes + LINE - 1) / LINE * LINE - first);
    maintained += bytes;
}

static void clean(volatile void *start, size_t bytes) { copy_lines(memory, (char *)cache, start, bytes); }
static void invalidate(volatile void *start, size_t bytes) { copy_lines((char *)cache, memory, start, bytes); }
static void rest(uint32_t microseconds) { nanosleep(&(struct timespec){0, 1000L * microseconds}, NULL); }

static void interrupted(uint32_t microseconds) {
    (void)microseconds;
    while (!twice_is_done(&twice)) rest(100);
    twice_on_interrupt(&twice);
}

static void *image(const char *path, size_t bytes) {
    void *content = malloc(bytes);
    CHECK(read(open(path, O_RDONLY), content, bytes) == (ssize_t)bytes);
    return content;
}

int main(int count, char **arguments) {
    const long page = sysconf(_SC_PAGESIZE);
    char *file = mmap(NULL, page + BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[1], O_RDWR), 0);
    memory = file + page;
    sum = twice = (accel_engine){
        .registers = (uint32_t *)file, .memory = cache, .bus_address = strtoul(arguments[count - 1], NULL, 0),
        .memory_bytes = BYTES, .sleep_microseconds = rest, .clean_cache = clean, .invalidate_cache = invalidate,
    };
    sum.sets = 2;
    twice.memory += 2 * SUM_IMAGE_BYTES / 4, twice.bus_address += 2 * SUM_IMAGE_BYTES;
    twice.wait_for_interrupt = interrupted;
    CHECK(!sum_load(&sum, image("sum_program.bin", SUM_IMAGE_BYTES), SUM_IMAGE_BYTES));
    CHECK(!twice_load(&twice, image("twice_program.bin", TWICE_IMAGE_BYTES), TWICE_IMAGE_BYTES));
    CHECK(twice_choose(&twice, 1) == ACCEL_BAD_ARGUMENT && sum_wait(&sum) == ACCEL_BAD_ARGUMENT);

    int8_t x[3] = {1, 2, 3};
    int16_t y[3];
    maintained = 0;
    CHECK(!sum_write(&sum, SUM_PORT_X, x));
    for (int turn = 0; turn < 4; turn++) {
        CHECK(!sum_start(&sum, 1));
        CHECK(sum_write(&sum, SUM_PORT_X, x) == ACCEL_BUSY && sum_start(&sum, 1) == ACCEL_BUSY);
        CHECK(!sum_choose(&sum, (turn + 1) % 2) && sum_read(&sum, SUM_PORT_TOTAL, y) == ACCEL_BUSY);
        if (turn > 0) CHECK(!sum_read(&sum, SUM_PORT_Y, y) && y[0] == -turn);
        x[0]++;
        CHECK(!sum_write(&sum, SUM_PORT_X, x) && !sum_wait(&sum));
        CHECK(!twice_write(&twice, TWICE_PORT_X, x) && !twice_start(&twice, 1));
        interrupted(0);
        CHECK(twice.acknowledged && !twice_wait(&twice) && twice.cycles > 0);
        CHECK(!twice_read(&twice, TWICE_PORT_Y, y) && y[0] == 2 * x[0] && y[2] == 6);
    }
    CHECK(!sum_read(&sum, SUM_PORT_TOTAL, y) && y[0] == 1 + 2 + 3 + 4 && y[1] == 8);
    CHECK(maintained < 400);
    puts("finished");
}
