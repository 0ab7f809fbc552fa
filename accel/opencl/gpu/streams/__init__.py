"""Large products on NVIDIA's Hopper, whose copies and tensor cores work beside the threads."""
