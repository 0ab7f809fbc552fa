// Builds only if the driver offers Hopper's own instructions, and all of its local memory.

__kernel void probe(__global int *found) {
    volatile __local int scratch[225 << 8];
    asm volatile("/*@ wgmma.fence.sync.aligned; @*/");
    *found = scratch[*found];
}
