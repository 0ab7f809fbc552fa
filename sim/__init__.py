"""Cycle-accurate simulation of the engine with cocotb and Verilator.

A simulation is a process of its own. The host's `Simulator` shares the memory with it, and sends register
accesses over a socket to `server`, which cocotb runs inside. The clock and the memory's model are in
`bench.sv`, so Python sleeps while the engine runs.
"""
