"""Cutting a program into pieces that run apart, on several devices or one after another.

A program becomes a list of *stages*, between which buffers meet on the host. A stage's kernels are each cut
along one axis into *shares*, one for each device or each turn of a small one. A *piece* is one share of a
stage as a program of its own. Pieces need nothing from each other, because each computes its *halo* again:
the values at its edges that a neighbour also needs. Sums are exact, so no cut changes a bit.

`planning` grows each stage from its last kernel backwards, for as long as the halos cost less than a meeting
on the host. `cuts` finds what each share must compute, `windows` what it must hold, and `pieces` builds the
programs.
"""
