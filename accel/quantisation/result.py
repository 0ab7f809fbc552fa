"""A compiled graph, with what was decided and measured on the way."""

from __future__ import annotations

from dataclasses import dataclass

from accel.errors import TooWideError
from accel.graph import ops
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Program, kernels
from accel.quantisation.design import BALANCED, FLOATING, Design
from accel.quantisation.search import design_of


@dataclass(frozen=True)
class Quantised:
    """`snr_db` is the worst output's, on `judged` samples. `wild` has the samples that were left out."""

    program: Program
    design: Design
    snr_db: float | None = None
    judged: int = 0
    wild: tuple[int, ...] = ()

    @property
    def eight_bit_share(self) -> float:
        """Of the multiply-adds, those whose operands both fit a byte."""
        narrow = sum(
            kernel.macs * times
            for kernel, times in kernels(self.program.steps)
            if kernel.reduction
            and all(x.view.buffer.dtype.itemsize == 1 for x in kernel.reduction.factors or ())
        )
        return narrow / self.program.macs if self.program.macs else 0.0

    def unwidened(self) -> Program | None:
        """The program with no operation raised, if fixed point can hold that at all."""
        try:
            return design_of(self.design.calibration, {}).program()
        except (TooWideError, OverflowError):
            return None

    @property
    def widened(self) -> dict[str, str]:
        """By name, the layers that have more precision than was asked for, and what they have."""
        found = {}
        for tensor in self.design.structure.tensors:
            level = self.design.levels.get(tensor, 0)
            is_layer = isinstance(tensor.op, ops.Contract) and level > (
                self.design.calibration.bits or OPERAND_BITS
            )
            if level == FLOATING or is_layer:
                name = (
                    getattr(tensor.op, "name", "")
                    if isinstance(tensor.op, ops.Input)
                    else tensor.name or tensor.source
                )
                found[name] = (
                    "floating point"
                    if level == FLOATING
                    else "16 bits, with a step for each channel"
                    if level == BALANCED
                    else "16 bits"
                )
        return found
