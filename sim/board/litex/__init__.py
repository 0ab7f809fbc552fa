"""A stand-in for a LiteX board: its system under Verilator, on a UDP port of this machine."""
