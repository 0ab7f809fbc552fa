"""Dataflow designs: hardware for one program, with a stage for each kernel and all stages working at once.

Everything here is plain data, which `accel.hdl.dataflow` turns into Amaranth.

- `network` finds which stream each kernel reads, and in which order each kernel should work.
- `circuits` writes a kernel's arithmetic as a pipelined circuit, and counts its cells.
- `planning` gives each stage its lanes and each link its buffer, for a budget or an interval.
"""
