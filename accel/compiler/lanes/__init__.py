"""Turning a kernel's expressions into passes through the lanes.

A lane is a fixed pipeline, and one trip through it is a *pass*. `passes` covers an expression with as few as
it can, as instruction selection does. `routine` then gives each operand its place, as register allocation
does: a memory for each load, and a slot among the sums for each temporary. `chunked` adapts the result to a
sum that is too long to run in one go.
"""
