"""The design of a network: where its layers end, and how each is scaled.

A layer is a product with the elementwise operations after it. It runs as one kernel, and its result is
rounded once, where the next product, a pooling or a second reader needs it in memory. Constant factors and
terms are put off (see `Affine`) until then, or until the next layer's weights take them.

At the level of 16 bits a tensor gets one format. At 8 bits, and where 16 are balanced, every channel and
every filter has its own step, which costs a multiplication in the layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accel.graph import ops, real
from accel.graph.rewriting import on
from accel.graph.tensor import Tensor, constant, elementwise, node
from accel.ir.contraction import contract
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.quantisation import shortcuts, weights
from accel.quantisation.affine import FINAL, Affine, error_for, is_one_factor, times
from accel.quantisation.design import BALANCED, WORD
from accel.quantisation.grids import Grid
from accel.quantisation.storage import StoringDesign, in_memory, step_for
from accel.quantisation.structure import (
    Output,
    behind_views,
    compact,
    is_constant,
    is_map,
    is_open_narrow,
    is_stated,
    layer_parts,
    lined_up,
    multiply_adds,
    varying_axes,
    with_constant,
)

MOST_FOLLOWING_LOSS = 4.0
"""How much coarser, on average, a sum's steps may be for the sake of one multiplication less."""


class _Operand(NamedTuple):
    """A tensor of the graph, and how the design holds it."""

    source: Tensor
    held: Affine


class NetworkDesign(StoringDesign):
    def _in_fixed_point(self, tensor: Tensor) -> Affine:
        value = self._result(tensor)
        if value.bits is None or tensor.name:
            value = replace(value, name=tensor.name or value.name or tensor.source)
        return value

    def _result(self, tensor: Tensor) -> Affine:
        op = tensor.op
        if tensor in self.structure.whole:
            # An index that is rounded like a layer's result would point somewhere else.
            exact = replace(op, bits=VALUE_BITS) if isinstance(op, ops.Assemble) else op
            result = Affine(node(exact, [self.real(arg) for arg in tensor.args], tensor.shape), bits=FINAL)
            return replace(result, name=tensor.source)
        if isinstance(op, ops.Contract):
            result = self._layer(tensor) if layer_parts(tensor) else self._product(tensor)
            return replace(result, name=tensor.source, terms=multiply_adds(tensor) // tensor.size)
        if isinstance(op, ops.Fold):
            return self._fold(tensor, op)
        if isinstance(op, ops.Assemble):
            return self._joined(tensor, op)
        if isinstance(op, ops.Take):
            x = self.read(
                tensor, tensor.args[0], stored=True, suits=lambda x: not (x.scale.ndim or x.offset.ndim)
            )
            index = self.read_real(tensor, tensor.args[1]).tensor
            return replace(x, tensor=on(tensor, [x.tensor, index]))
        if isinstance(op, Output):
            return self.read_real(tensor, tensor.args[0], stored=True)
        if is_open_narrow(tensor):
            return self.read(tensor, tensor.args[0])
        if is_map(tensor, "add", "multiply") and not any(map(is_constant, tensor.args)):
            combine = self._sum if is_map(tensor, "add") else self._times
            return self._rectified(tensor) or combine(tensor, *self._pair(tensor))
        if parts := with_constant(tensor, "add", "multiply", "minimum", "maximum"):
            operand, values = parts
            if simple := self._with_constant(tensor, operand, compact(values)):
                return simple
        return self._copied(tensor)

    def _rectified(self, tensor: Tensor) -> Affine | None:
        """At 8 bits, an activation that would take a table and a product takes only the table."""
        is_narrow = self.level(tensor) < OPERAND_BITS
        if not (is_narrow and (rectifier := shortcuts.SoftRectifier.of(tensor, self.structure))):
            return None
        x = self.read_real(tensor, rectifier.argument)
        return x.having(rectifier.applied(x.tensor), rectifier.slope)

    def _copied(self, tensor: Tensor) -> Affine:
        stored = isinstance(tensor.op, ops.Argmax) or tensor.op.label in ("softmax", "log_softmax")
        args = [self.read_real(tensor, arg, stored=stored) for arg in tensor.args]
        leader = max(args, key=lambda arg: (arg.bits is None, arg.terms))
        result = leader.having(on(tensor, [arg.tensor for arg in args]))
        if isinstance(tensor.op, ops.RowFunction | ops.Argmax | ops.ScatterAdd):
            result = replace(result, name="", terms=0)
        is_whole = isinstance(tensor.op, ops.Argmax) or is_map(tensor, "less", "floor", "floor_divide")
        if is_whole or is_stated(tensor):
            name = result.name or tensor.source
            if isinstance(tensor.op, ops.Quantise):
                self.layer_ends[name] = (tensor, result)
            return replace(result, bits=FINAL, name=name, terms=0)
        return result

    def _with_constant(self, tensor: Tensor, operand: Tensor, values: np.ndarray) -> Affine | None:
        if operand.shape != tensor.shape or not np.isfinite(values).all():
            return None
        x = self.read(tensor, operand)
        is_short = len(varying_axes(values, tensor.ndim)) <= 1
        if is_map(tensor, "add") and is_short:
            return replace(x, offset=compact(x.offset + values))
        if is_map(tensor, "multiply") and is_short and values.min() > 0:
            return replace(x, scale=compact(x.scale * values), offset=compact(x.offset * values), grid=None)
        if is_map(tensor, "multiply") and is_short and values.max() < 0:
            return x.having(-x.tensor, x.scale * -values, x.offset * values)
        if is_map(tensor, "minimum", "maximum"):
            x = x.centred
            return x.having(elementwise(tensor.op, x.tensor, compact(values / x.scale)), x.scale)
        if is_map(tensor, "multiply"):
            x = x.centred
            return x.having(times(x.tensor, values), x.scale)
        return None

    def _pair(self, tensor: Tensor) -> tuple[_Operand, _Operand]:
        """Both operands, first the one whose layer goes on. A kernel has one sum, so the other's ends."""
        # Only a long sum hides the time that it takes to load the other operand.
        first, (source, held) = sorted(
            (_Operand(arg, self.read(tensor, arg)) for arg in tensor.args),
            key=lambda x: (x.source.size, x.held.bits is None, x.held.terms),
            reverse=True,
        )
        is_own_function = tensor in self.structure.argument
        if held.terms and source.size == tensor.size and not is_own_function:
            held = self.read(tensor, source, stored=True)
        if first.held.terms and held.bits is not None:
            held = self.noted(source, in_memory(held))
        return first, _Operand(source, held)

    def _sum(self, tensor: Tensor, first: _Operand, second: _Operand) -> Affine:
        a, b = first.held, second.held
        if second.source.size < tensor.size and second.source in self.structure.after_product:
            b = self.read(tensor, second.source, stored=True)
        error = error_for(self.level(tensor))
        end = self._after_limits(tensor)
        if (
            a.scale.ndim
            and (grid := self.grid(end, self.stored_level(end)))
            and grid.step.size == a.scale.size
        ):
            return self._sum_on_grid(a, b, grid, error, may_follow=self.level(tensor) < OPERAND_BITS)
        # Adding in the units of the first saves a multiplication.
        scale = a.scale if is_one_factor(b.scale / a.scale, error) else np.ones(())
        terms = [times(x.tensor, compact(x.scale / scale), error) for x in (a, b)]
        return a.having(terms[0] + terms[1], scale, a.offset + b.offset)

    def _sum_on_grid(self, a: Affine, b: Affine, grid: Grid, error: float, *, may_follow: bool) -> Affine:
        """Added in the steps of the result, each term takes one multiplication and the sum none.

        Where the result can follow the second term's steps, up to a power of two, that term takes none.
        """
        following = b.scale * 2.0 ** np.ceil(np.log2((grid.step / b.scale).max()))
        loss = np.exp(np.log(following / grid.step).mean())
        # One sample says too little about the channels' ranges to weigh the loss by.
        is_slight = loss <= MOST_FOLLOWING_LOSS or len(self.calibration.samples) == 1
        follows = may_follow and is_slight and is_one_factor(a.scale / following, error)
        step = compact(following) if follows else step_for(a.scale, grid)
        offset = compact(-grid.zero * step)
        own = a.held_as(step, offset - b.offset, error=error)
        factor = compact(b.scale / step)
        # On the first factor's binary point, the second product needs no shift to line up with it.
        shared = Format(WORD, Format.holding(float((a.scale / step).max())).fraction)
        lines_up = (
            factor.ndim
            and 1 / error < shared.rounded(factor.min())
            and factor.max() < shared.real(shared.high)
        )
        total = own + (
            b.tensor * constant(factor, shared) if lines_up else times(b.tensor, factor, error, is_term=True)
        )
        # Rounded here, the loss is this operation's, so the search can raise it and not the next layer.
        total = total.narrow(Format(VALUE_BITS)) if follows else total
        return replace(a.having(total, step, offset), grid=grid)

    def _after_limits(self, tensor: Tensor) -> Tensor:
        """The tensor after any rectifier that alone reads it."""
        readers = self.structure.readers[tensor]
        is_limited = len(readers) == 1 and with_constant(readers[0], "minimum", "maximum")
        return self._after_limits(readers[0]) if is_limited and readers[0].shape == tensor.shape else tensor

    def _times(self, tensor: Tensor, first: _Operand, second: _Operand) -> Affine:
        # The second factor must have 16 bits, and narrowing it needs its calibrated range.
        has_channel_steps = second.held.bits is None and second.held.scale.ndim
        b = self.noted(second.source, second.held.real if has_channel_steps else second.held.centred)
        if b.bits is None or b.bits > OPERAND_BITS:
            b = replace(b, tensor=b.tensor.narrow())
        a = b if first.source is second.source else self.noted(first.source, first.held.centred)
        return a.having(a.tensor * b.tensor, a.scale * b.scale)

    def _fold(self, tensor: Tensor, op: ops.Fold) -> Affine:
        (operand,) = tensor.args

        def passes(x: Affine) -> bool:
            return all(
                axis < tensor.ndim
                for part in (x.scale, x.offset)
                for axis in varying_axes(part, operand.ndim)
            )

        x = self.read(tensor, operand, suits=passes)
        if x.terms:
            x = self.read(tensor, operand, stored=True, suits=passes)
        scale, offset = (_kept(part, operand.ndim, tensor.ndim) for part in (x.scale, x.offset))
        count = operand.size // tensor.size
        if op.maximum and x.bits is not None:
            pooled = Affine(on(tensor, [x.tensor]).named(tensor.source), scale, offset, x.bits, tensor.source)
            self.layer_ends[tensor.source] = (tensor, pooled)
            return pooled
        return Affine(on(tensor, [x.tensor]), scale, offset * (1 if op.maximum else count), terms=count)

    def _joined(self, tensor: Tensor, op: ops.Assemble) -> Affine:
        def assembled(pieces: Sequence[Tensor], bits: int) -> Tensor:
            return node(replace(op, bits=bits), pieces, tensor.shape)

        pieces = [self.read(tensor, arg) for arg in tensor.args]
        first = pieces[0]
        is_alike = all(
            x.scale.ndim == x.offset.ndim == 0 and (x.scale, x.offset) == (first.scale, first.offset)
            for x in pieces
        )
        if is_alike and all(x.bits == FINAL and not is_constant(x.tensor) for x in pieces):
            return replace(first, tensor=assembled([x.tensor for x in pieces], 8), name=tensor.source)
        users = [tensor, *(user for user, _ in self.structure.uses(tensor))]
        level = min(max(map(self.level, users)), WORD if self.level(tensor) == WORD else BALANCED)
        if tensor in self.structure.feeds_product and (grid := self.grid(tensor, level)):
            bits = grid.format.bits
            parts = []
            for piece, origin, arg in zip(pieces, op.origins, tensor.args):
                place = tuple(slice(start, start + extent) for start, extent in zip(origin, arg.shape))
                step, zero = (
                    compact(np.broadcast_to(x, tensor.shape)[place]) for x in (grid.step, grid.zero)
                )
                parts.append(piece.held_as(step, -zero * step, error=error_for(bits)).narrow(grid.format))
            return Affine(
                assembled(parts, bits), grid.step, compact(-grid.zero * grid.step), bits, tensor.source
            )
        reals = [self.read_real(tensor, arg, stored=True).tensor for arg in tensor.args]
        if tensor in self.structure.feeds_product and self.level(tensor) < WORD:
            return Affine(assembled(reals, OPERAND_BITS), bits=OPERAND_BITS, name=tensor.source)
        # What no product reads may be wide, so that coordinates leave room for probabilities beside them.
        return Affine(
            assembled(reals, WORD),
            bits=WORD if tensor in self.structure.feeds_product else FINAL,
            name=tensor.source,
        )

    def _layer(self, tensor: Tensor) -> Affine:
        """A product with constant weights, which take over its operand's scale and offset."""
        layout = weights.Layout(tensor)
        rank, rows = layout.operand.ndim, set(layout.rows)

        def is_undone(x: Affine) -> bool:
            return not any(rows & varying_axes(part, rank) for part in (x.scale, x.offset))

        x = self.read(tensor, layout.operand, stored=True, suits=is_undone)
        exact = layout.matrices(layout.weights)
        scale, offset = (layout.matrices(lined_up(part, rank)) for part in (x.scale, x.offset))

        def product(factors: Tensor) -> Tensor:
            return on(tensor, [x.tensor if arg is layout.operand else factors for arg in tensor.args])

        if self.level(tensor) == OPERAND_BITS:
            term = layout.per_filter((exact * offset).sum(2, keepdims=True)) if offset.any() else 0.0
            own = layout.weights if (scale == 1).all() else layout.restored(exact * scale)
            return Affine(product(constant(own)), offset=compact(term))
        format = Format(min(self.level(tensor), OPERAND_BITS))
        moments = self.calibration.moments[tensor] if format.bits < OPERAND_BITS else None
        held = self.calibration.rounded_weights.get(tensor) if moments else None
        if held is None or not np.array_equal(held.scale, scale):
            held = weights.rounded(exact, scale, format, moments)
        used = held.integers * (held.step / scale)
        term = (used * offset).sum(2, keepdims=True)
        if moments:
            self.calibration.rounded_weights[tensor] = held
            # What rounding the weights adds to the mean is taken out of the bias.
            term += ((exact - used) * moments.mean).sum(2, keepdims=True)
        sums = product(constant(layout.restored(held.integers)).narrow(format))
        return Affine(sums, compact(layout.per_filter(held.step)), compact(layout.per_filter(term)))

    def _product(self, tensor: Tensor) -> Affine:
        """Of two computed tensors, or with weights that the model has rounded."""
        rank, operands = tensor.args[0].ndim, []
        averaging = shortcuts.averaging_operand(tensor) if self.level(tensor) < OPERAND_BITS else None
        for arg, other in (tensor.args, tensor.args[::-1]):

            def passes(x: Affine, other: Tensor = other) -> bool:
                is_known = other not in self.structure.computed and x.offset.ndim == 0
                is_kept = all(axis < tensor.ndim for axis in varying_axes(x.scale, rank))
                return is_kept and (is_known or not x.offset.any())

            own = self._weights(arg) if arg is averaging else self.read_part(tensor, arg)
            operands.append(own or self.read(tensor, arg, stored=True, suits=passes))
        a, b = operands
        offset = np.zeros(())
        for x, fixed in ((a, b), (b, a)):
            if x.offset.any():
                terms = np.broadcast_shapes(a.tensor.shape, b.tensor.shape)[tensor.ndim :]
                values = fixed.value(real.evaluate([fixed.tensor], {}, _rounding)[0])
                offset = contract(values, np.broadcast_to(x.offset, (1,) * tensor.ndim + terms), tensor.ndim)
        scale = _kept(a.scale * b.scale, rank, tensor.ndim)
        if averaging is None:
            return Affine(on(tensor, [a.tensor, b.tensor]), scale, compact(offset))
        shares, averaged = (a, b) if averaging is tensor.args[0] else (b, a)
        return Affine(shortcuts.weighted_mean(tensor, averaged.tensor, shares.tensor), scale)

    def _weights(self, operand: Tensor) -> Affine:
        """In place of a view of a softmax, that of its weights before they are divided by their sum."""
        softmax, views = behind_views(operand)
        assert isinstance(softmax.op, ops.Softmax)
        scores = [self.read_real(softmax, arg, stored=True).tensor for arg in softmax.args]
        held = shortcuts.byte_weights(softmax.op, scores).named(softmax.source)
        for view in views:
            held = node(view.op, [held], view.shape)
        return Affine(held, bits=FINAL)


def _rounding(tensor: Tensor, values: np.ndarray) -> np.ndarray | None:
    if not isinstance(tensor.op, ops.Narrow):
        return None
    format = tensor.op.format or Format.holding(float(np.abs(values).max()), tensor.op.bits)
    return format.real(format.quantize(values))


def _kept(values: np.ndarray, rank: int, kept: int) -> np.ndarray:
    """An array that is constant along a reduction's axes, without them."""
    return compact(lined_up(values, rank).reshape(lined_up(values, rank).shape[:kept]))
