"""A contraction's passes when its sum runs in chunks, with the partial sums kept on chip between them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from accel.compiler.lanes.passes import IDLE
from accel.compiler.lanes.routine import LaneStep, Place, Routine
from accel.engine.commands import COEFFICIENT_BITS, Source
from accel.ir.format import OPERAND_BITS, signed_bits

PARTIAL: Place = (0, -1)
"""The partial sums of the subtile in hand."""


@dataclass(frozen=True)
class Chunked:
    """The drain's `b`, typically a bias, starts the sum. After that, `b` is the sum so far.

    If the drain also adds a loaded `c * n`, typically a residual, that can join the sum in an earlier chunk,
    when the port is not busy with results. `opening` and `continuing` come without that term and with it.
    """

    opening: tuple[LaneStep, LaneStep]
    continuing: tuple[LaneStep, LaneStep]
    closing: tuple[LaneStep, ...]
    adds_early: bool

    @classmethod
    def of(cls, routine: Routine, sum_bits: int) -> Chunked:
        drain, *rest = routine.steps
        plain = IDLE | {"a": Source.ARRAY}
        opening = LaneStep(plain | {"b": drain.settings["b"]}, drain.loads_of("b"), write=PARTIAL)
        continuing = LaneStep(plain, reads={"b": PARTIAL}, write=PARTIAL)
        term = _early_term(routine, sum_bits)
        loads = drain.loads_of("c") if term else {}
        late = {"b": 0, "c": 0, "n_fixed": 0} if term else {"b": 0}
        # The last chunk's drain reads the sum so far as `b`, and no longer loads what was added earlier.
        closing = replace(
            drain,
            settings=drain.settings | late,
            loads=drain.loads_of("mds" if term else "mcnds"),
            reads={"b": PARTIAL},
        )

        def both(step: LaneStep) -> tuple[LaneStep, LaneStep]:
            return step, replace(step, settings=step.settings | term, loads=step.loads | loads)

        return cls(both(opening), both(continuing), (closing, *rest), bool(term))

    def steps(self, chunk: int, chunks: int, subtile: int) -> tuple[LaneStep, ...]:
        """Neighbouring subtiles add the early term in different chunks, not the first or last if possible."""
        if chunk == chunks - 1:
            return self.closing
        early = 1 + subtile % (chunks - 2) if chunks > 2 else 0
        plain, with_term = self.continuing if chunk else self.opening
        return (with_term if self.adds_early and chunk == early else plain,)


def _early_term(routine: Routine, sum_bits: int) -> dict[str, int]:
    """The settings that add `c * n` to a partial sum, if the drain's `m` is a sign and the sum still fits."""
    drain = routine.steps[0]
    settings, loads = drain.settings, list(drain.loads_of("c").values())
    by_constants = settings["m"] == settings["n"] == Source.FIXED and settings["n_fixed"] != 0
    if (
        not loads
        or not by_constants
        or abs(settings["m_fixed"]) != 1
        or settings["negate_m"]
        or settings["bit_length"]
    ):
        return {}
    factor = abs(settings["n_fixed"])
    largest_sum, largest_c = 1 << (routine.bits - 1), 1 << (OPERAND_BITS - 1)
    if (
        signed_bits(0, largest_sum + factor * largest_c) > sum_bits
        or signed_bits(0, factor) > COEFFICIENT_BITS
    ):
        return {}
    return {"c": settings["c"], "n_fixed": settings["n_fixed"] * settings["m_fixed"]}
