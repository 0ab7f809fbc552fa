"""Generates OpenCL C for a program. Nothing here builds or runs it: that is for `accel.host.devices`.

A planner lists the ways to compute each kernel, and picks the cheapest by a model of their cost. The chosen
plan writes routines: functions that are called once for each of their independent tasks. A `Schedule` puts
the routines in order, an `Arena` places their buffers in one allocation, and `cpu.module` or `gpu.module`
joins them into one source text.
"""
