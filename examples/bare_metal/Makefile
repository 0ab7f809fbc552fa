# Run this in the folder that holds the two compiled models: make -f THIS_FILE BOARD=WHAT_ACCEL_BUILD_WROTE
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
TRIPLE ?= riscv64-unknown-elf
LITEX := $(shell python -c "import litex.soc; print(*litex.soc.__path__)")

CFLAGS := -march=rv32im -misa-spec=2.2 -mabi=ilp32 -O2 -Wall -Wextra -Werror -ffreestanding -nostdlib -D__vexriscv__ -I. \
    -isystem $(BOARD)/software/include -isystem $(LITEX)/software/include -isystem $(LITEX)/cores/cpu/vexriscv

firmware.bin: $(HERE)main.c first_program.c second_program.c
	$(TRIPLE)-gcc $(CFLAGS) -L $(BOARD)/software/include -T $(HERE)link.ld -Wl,--no-warn-rwx-segments -o firmware.elf $^ -lgcc
	$(TRIPLE)-objcopy -O binary firmware.elf $@
