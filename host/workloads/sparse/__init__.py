"""Drivers for sparse coding. `accel.sparse` gathers what users need of them."""
