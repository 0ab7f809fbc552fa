// Shows that a device can build and run a kernel, and counts the `CPU_DIALECTS` that it can use.

__kernel void probe(__global int *found) {
    int level = 0;
#if defined(__x86_64__) && defined(__AVX2__)
    level = 1;
#if defined(__AVX512BW__) && defined(__AVX512VL__)
    // Compilers name the nearest processor that they know, which may lack VNNI where the real one has it.
    uint a = 7, b, c = 0, d;
    __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
    level = 2 + (c >> 11 & 1);
#endif
#endif
#if defined(__clang__)
    level += 1;
#endif
    *found = level;
}
