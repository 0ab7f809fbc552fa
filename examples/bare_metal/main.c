/* Two models, one after the other, on the RISC-V of a LiteX board. docs/litex.md says how to build this.
 *
 * Each model runs on the example that `accel compile` wrote, and its results are compared with NumPy's.
 */
#include <generated/csr.h>
#include <generated/mem.h>
#include <irq.h>
#include <system.h>

#include "first_program.h"
#include "second_program.h"

#define EMBED(name)                                                                       \
    __asm__(".section .rodata; .balign 8; " #name ": .incbin \"" #name ".bin\"; .text"); \
    extern const uint8_t name[]

EMBED(first_program);
EMBED(first_example);
EMBED(second_program);
EMBED(second_example);

/* The example's arrays follow each other without padding, so each is copied here to be aligned. */
static int64_t scratch[1 << 17];
static accel_engine *volatile running;
static void (*volatile on_interrupt)(accel_engine *);

static void print(const char *text) {
    for (; *text; text++) {
        while (uart_txfull_read()) continue;
        uart_rxtx_write(*text);
    }
}

static void rest(uint32_t microseconds) {
    timer0_en_write(0);
    timer0_load_write(CONFIG_CLOCK_FREQUENCY / 1000000 * microseconds);
    timer0_en_write(1);
    do timer0_update_value_write(1);
    while (timer0_value_read() && !running->acknowledged);
}

__attribute__((interrupt, aligned(4))) static void trap(void) { on_interrupt(running); }

/* VexRiscv's data cache writes through, so there is nothing to clean. It can only be emptied whole. */
static void invalidate(volatile void *memory, size_t bytes) {
    (void)memory, (void)bytes;
    flush_cpu_dcache();
}

static accel_engine at(uint32_t address, uint32_t bytes) {
    return (accel_engine){
        .registers = (volatile uint32_t *)ENGINE_REGISTERS_BASE,
        .memory = (volatile uint32_t *)address,
        .bus_address = address,
        .memory_bytes = bytes,
        .sleep_microseconds = rest,
        .wait_for_interrupt = rest,
        .invalidate_cache = invalidate,
    };
}

static int fails(accel_result result) {
    if (result) print(first_describe(result));
    return result != ACCEL_OK;
}

/* A function that runs a loaded model, and returns whether its results are NumPy's. */
#define DEFINE_CHECK(model, PORTS)                                                                   \
    static int model##_agrees(accel_engine *engine) {                                                \
        uint8_t *const bytes = (uint8_t *)scratch;                                                   \
        running = engine, on_interrupt = model##_on_interrupt;                                       \
        for (int has_run = 0; has_run < 2; has_run++) {                                              \
            const uint8_t *next = model##_example;                                                   \
            if (has_run && (fails(model##_start(engine, 1)) || fails(model##_wait(engine)))) return 0; \
            for (model##_port port = 0; port < PORTS; port++) {                                      \
                const size_t size = model##_ports[port].count * model##_ports[port].element_bytes;   \
                if (size > sizeof scratch) return 0;                                                 \
                if (!has_run && model##_ports[port].role == ACCEL_INPUT) {                           \
                    for (size_t index = 0; index < size; index++) bytes[index] = next[index];        \
                    if (fails(model##_write(engine, port, scratch))) return 0;                       \
                } else if (has_run) {                                                                \
                    if (fails(model##_read(engine, port, scratch))) return 0;                        \
                    for (size_t index = 0; index < size; index++)                                    \
                        if (bytes[index] != next[index]) return 0;                                   \
                }                                                                                    \
                next += size;                                                                        \
            }                                                                                        \
        }                                                                                            \
        return engine->acknowledged;                                                                 \
    }

DEFINE_CHECK(first, FIRST_PORTS)
DEFINE_CHECK(second, SECOND_PORTS)

/* The BIOS jumps here, with its own stack. */
__attribute__((section(".text.start"))) void start(void) {
    accel_engine first = at(ENGINE_MEMORY_BASE, FIRST_IMAGE_BYTES);
    accel_engine second = at(ENGINE_MEMORY_BASE + FIRST_IMAGE_BYTES, SECOND_IMAGE_BYTES);
    running = &first, on_interrupt = first_on_interrupt;
    csrw(mtvec, trap);
    engine_ev_enable_write(1);
    irq_setmask(1 << ENGINE_INTERRUPT);
    irq_setie(1);
    if (!fails(first_load(&first, first_program, FIRST_IMAGE_BYTES))
        && !fails(second_load(&second, second_program, SECOND_IMAGE_BYTES))) {
        print(first_agrees(&first) ? "first: identical\r\n" : "first: FAIL\r\n");
        print(second_agrees(&second) ? "second: identical\r\n" : "second: FAIL\r\n");
    }
    print("finished\r\n");
    for (;;) continue;
}

/* GCC calls this to clear a structure, even in a freestanding program. */
void *memset(void *memory, int value, size_t bytes) {
    for (volatile uint8_t *next = memory; bytes; bytes--) *next++ = (uint8_t)value;
    return memory;
}
