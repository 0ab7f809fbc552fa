"""What a target needs before it may give a result, as opposed to a count of cycles."""

from __future__ import annotations

from dataclasses import replace

from accel.errors import InputError
from accel.host.targets.target import Target


def for_results(target: Target, *, runs: bool) -> Target:
    """The target with formats that no random numbers chose. If it `runs`, a user's needs real inputs too."""
    if target.guessed and target.graph and target.precision is None:
        from accel.quantisation.compiling import by_own_scales
        from accel.quantisation.stated import stated_ranges

        if (ranges := stated_ranges(target.graph)) is not None:
            precision = by_own_scales(target.graph, ranges, None)
            target = replace(
                target, program=precision.program, ranges=None, precision=precision, guessed=False
            )
    target.require_real_formats()
    if runs and target.seeded and target.files and target.precision is None:
        raise InputError(f"{target.files[0]}: has no inputs to run on; give them with --input")
    return target
