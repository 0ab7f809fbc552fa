"""A dataflow plan as Amaranth components, which are joined by `amaranth.lib.stream`s.

`design` joins them all. `stage` is a map, a reduction or a product, `window` a line buffer or any other
change of order, and `streams` has the queue, the gearbox and the fork.
"""
