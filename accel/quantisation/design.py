"""A graph with its precision decided: the same maths, in the operations and formats that will be lowered.

Each operation has a level, the precision in which it reads its operands: 8, 16 or 32 bits, or floating
point. A `Design` visits the tensors in order and gives each a representation, `Affine` or `Floating`, and
converts between the two where neighbours differ. As written, an operation is simply copied. `NetworkDesign`
also decides where layers end, and how they are scaled.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from accel.graph import fixed, ops
from accel.graph.computation import Computation, Ranges
from accel.graph.lower import lower
from accel.graph.rewriting import loop_on, on
from accel.graph.tensor import Tensor, ordered
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.ir.program import Program
from accel.quantisation.affine import FINAL, Affine
from accel.quantisation.calibration import Calibration
from accel.quantisation.floating import KEY, Floating
from accel.quantisation.structure import (
    Output,
    is_constant,
    is_open_narrow,
    is_operation,
    is_stated,
    is_view,
    stated_format,
    values_of,
)
from accel.quantisation.wide import has_wide_form, wide

BALANCED = OPERAND_BITS + 1
"""The level of 16 bits with a step for each channel and each filter, as 8 bits always have."""

WORD = 2 * OPERAND_BITS
FLOATING = 64
"""The levels are 8, 16, `BALANCED`, `WORD` and this."""

WIDE_HEADROOM = 4
"""Bits to spare in a format of 32 bits or more."""

Levels = Mapping[Tensor, int]
Representation = Affine | Floating


def may_float(tensor: Tensor) -> bool:
    if isinstance(tensor.op, ops.Input | ops.Carry):
        return not is_stated(tensor)
    return isinstance(tensor.op, Output | ops.Take) or (has_wide_form(tensor) and not is_view(tensor))


class Design:
    """`levels` has the operations whose level has been raised."""

    def __init__(self, calibration: Calibration, levels: Levels) -> None:
        self.calibration, self.structure, self.levels = calibration, calibration.structure, levels
        self.ranges: Ranges = {}
        self.values: dict[Tensor, Representation] = {}
        """For every tensor but views and constants."""
        self.floating_ports: set[str] = set()
        self._fixed: dict[Tensor, Affine] = {}
        self._floating: dict[Tensor, Floating] = {}
        self._made = set(self.structure.tensors)
        for tensor in self.structure.tensors:
            if is_operation(tensor):
                self.values[tensor] = self._finished(tensor, self._represented(tensor))

    def level(self, tensor: Tensor) -> int:
        return self.levels.get(tensor, OPERAND_BITS)

    def next_level(self, tensor: Tensor) -> int | None:
        """The cheapest level above its own that would make an operation more precise."""
        return next((level for level in self._levels_of(tensor) if level > self.level(tensor)), None)

    def _levels_of(self, tensor: Tensor) -> list[int]:
        gains_from_a_word = is_open_narrow(tensor) or (
            isinstance(tensor.op, ops.Input) and not is_stated(tensor)
        )
        return [
            OPERAND_BITS,
            *([WORD] if gains_from_a_word else []),
            *([FLOATING] if may_float(tensor) else []),
        ]

    def program(self, probes: Iterable[Tensor] = (), *, fuse: bool = True) -> Program:
        """Each of the design's tensors in `probes` is a further output, under `probe_name` of its place."""
        source = self.calibration.computation
        outputs = {name: self.values[tensor].parts[0] for name, tensor in source.outputs.items()}
        outputs |= {self.probe_name(place): tensor for place, tensor in enumerate(probes)}
        updates = {self.real(state): self.real(value) for state, value in source.updates.items()}
        program = lower(Computation(outputs, updates), self.ranges, fuse=fuse)
        floating = {name for name, tensor in source.outputs.items() if self.level(tensor) == FLOATING}
        floating |= self.floating_ports
        ports = {name: replace(port, floating=name in floating) for name, port in program.ports.items()}
        return replace(program, ports=ports)

    def probe_name(self, place: int) -> str:
        source = self.calibration.computation
        return "#" * (1 + max(map(len, source.inputs | source.states | source.outputs), default=0)) + str(
            place
        )

    def affine(self, tensor: Tensor) -> Affine:
        """The tensor in fixed point, unrounded. Views have nothing put off."""
        if tensor not in self._fixed:
            value = self.values.get(tensor)
            if is_constant(tensor):
                value = Affine(tensor, bits=FINAL)
            elif value is None:
                value = Affine(on(tensor, [self.real(tensor.args[0])]))
            elif isinstance(value, Floating):
                value = Affine(self._to_fixed(tensor, value), name=tensor.name or tensor.source)
            self._fixed[tensor] = self.noted(tensor, value)
        return self._fixed[tensor]

    def real(self, tensor: Tensor) -> Tensor:
        return self.noted(tensor, self.affine(tensor).real).tensor

    def floating(self, tensor: Tensor) -> Floating:
        if tensor not in self._floating:
            value = self.values.get(tensor)
            if (values := values_of(tensor)) is not None:
                value = Floating.constant(values)
            elif value is None:
                value = wide(tensor, [self.floating(tensor.args[0])])
            elif isinstance(value, Affine):
                value = Floating.of(value.tensor).scaled(value.scale, value.offset)
            self._floating[tensor] = value
        return self._floating[tensor]

    def noted(self, tensor: Tensor, value: Affine) -> Affine:
        """Record the calibrated range of what `value` holds, given that it stands for `tensor`."""
        if tensor in self.calibration.ranges and value.scale.ndim == 0 and value.tensor not in self.ranges:
            low, high = self.calibration.room(tensor)
            ends = (low - value.offset.max()) / value.scale, (high - value.offset.min()) / value.scale
            self.ranges[value.tensor] = float(ends[0]), float(ends[1])
        return value

    def _to_fixed(self, tensor: Tensor, value: Floating) -> Tensor:
        low, high = self.calibration.statistics.ranges[tensor]
        top = math.frexp(max(-low, high))[1] + WIDE_HEADROOM - 1
        return value.fixed(top) * 2.0**top

    def _finished(self, tensor: Tensor, value: Representation) -> Representation:
        """Its range is noted, and the tensors that were made for it take its name, which names kernels."""
        source = tensor.source
        if isinstance(value, Affine):
            source = self.noted(tensor, value).name or source
        for made in ordered(value.parts, self._made):
            made.source = source
            self._made.add(made)
        return value

    def _represented(self, tensor: Tensor) -> Representation:
        op, is_wide = tensor.op, self.level(tensor) == FLOATING
        if isinstance(op, ops.Input):
            return self._input(tensor, op)
        if isinstance(op, ops.Carry):
            bits = VALUE_BITS - 1 if is_wide else OPERAND_BITS
            format = op.format or (None if is_wide else self._whole_format(tensor))
            carry = Tensor(replace(op, format=format, bits=bits), [], tensor.shape)
            return Affine(carry, bits=FINAL if op.format or is_wide else OPERAND_BITS)
        if isinstance(op, ops.Repeat):
            parts = [*op.carries, *op.results, *tensor.args[: len(op.carries)]]
            return Affine(loop_on(tensor, {part: self.real(part) for part in parts}))
        if is_wide:
            return self._in_floating_point(tensor)
        if isinstance(op, ops.Result | ops.State | ops.Put):
            return Affine(on(tensor, [self.real(arg) for arg in tensor.args]), bits=FINAL)
        return self._in_fixed_point(tensor)

    def _in_fixed_point(self, tensor: Tensor) -> Affine:
        args = [self.real(arg) for arg in tensor.args]
        if is_open_narrow(tensor) and self.level(tensor) == WORD:
            return Affine(args[0].narrow(bits=max(tensor.op.bits, WORD)))  # type: ignore[attr-defined]
        return Affine(args[0] if isinstance(tensor.op, Output) else on(tensor, args))

    def _in_floating_point(self, tensor: Tensor) -> Representation:
        first = self.floating(tensor.args[0])
        if isinstance(tensor.op, Output):
            return Affine(first.key(), bits=FINAL)
        if isinstance(tensor.op, ops.Take):
            return first.each(lambda part: part.take(self.real(tensor.args[1]), tensor.op.axis))  # type: ignore[attr-defined]
        args = [self.floating(arg) for arg in tensor.args]
        result = wide(tensor, args, self.calibration.statistics.ranges.get(tensor.args[0]))
        if format := stated_format(tensor):
            return Affine(self._to_fixed(tensor, result).narrow(format), bits=FINAL)
        return result

    def _input(self, tensor: Tensor, op: ops.Input) -> Representation:
        if is_stated(tensor):
            return Affine(tensor, bits=FINAL, name=op.name)
        level, seen = self.level(tensor), self.calibration.ranges.get(tensor)
        format = self._whole_format(tensor)
        if level == FLOATING:
            self.floating_ports.add(op.name)
            format = KEY
        elif level == WORD and seen:
            format = fixed.format_for(WORD, seen)
        elif level < OPERAND_BITS and seen:
            format = Format.holding(max(-seen[0], seen[1]), level, signed=seen[0] < 0)
        port = Tensor(replace(op, format=format), [], tensor.shape) if format else tensor
        return Floating.from_key(port) if level == FLOATING else Affine(port, bits=level, name=op.name)

    def _whole_format(self, tensor: Tensor) -> Format | None:
        """Whole numbers, such as indices and counters, stay whole where 16 bits with headroom would not."""
        statistics = self.calibration.statistics
        if not self.calibration.is_measured or tensor in statistics.fractional:
            return None
        seen = statistics.ranges[tensor]
        if fixed.format_for(OPERAND_BITS, seen).fraction >= 0:
            return None
        is_short = tensor in self.structure.feeds_product and np.abs(seen).max() <= Format(OPERAND_BITS).high
        fits_a_word = fixed.format_for(2 * OPERAND_BITS, seen).fraction >= 0
        return Format(OPERAND_BITS) if is_short else Format(2 * OPERAND_BITS) if fits_a_word else None
