INCLUDE generated/regions.ld
ENTRY(start)

SECTIONS {
    .text : { *(.text.start) *(.text*) *(.rodata* .srodata*) *(.data* .sdata*) } > main_ram
    /* Nothing clears these, so the program sets each before it reads it. */
    .bss (NOLOAD) : { *(.bss* .sbss*) } > main_ram
}
