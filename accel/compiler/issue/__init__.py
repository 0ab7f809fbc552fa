"""Issuing the commands of a tiled kernel, and putting them in order.

`contractions` and `maps` walk a tiling's loops and issue commands in an order in which they could run one at
a time. Each on-chip memory is a small cache of slots, which tells both what need not be loaded again and
which earlier command a new one must wait for. `ordering` then sorts the commands so that the units
overlap, and `encode` writes them as words.
"""
