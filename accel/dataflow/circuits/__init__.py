"""Arithmetic as pipelined circuits of wires, and what those cost in an FPGA."""
