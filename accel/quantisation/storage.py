"""How a network's operations read their operands: where a tensor is rounded and stored, and to what."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from accel.graph import ops
from accel.graph.elements import minimum
from accel.graph.tensor import Tensor, node
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.quantisation.affine import FINAL, Affine, error_for, snapped
from accel.quantisation.calibration import Calibration
from accel.quantisation.design import BALANCED, WIDE_HEADROOM, WORD, Design, Levels
from accel.quantisation.grids import Grid
from accel.quantisation.structure import (
    Output,
    behind_views,
    compact,
    is_map,
    is_open_narrow,
    is_padding,
    layer_parts,
    permutation,
    through,
    with_constant,
)

LARGEST_FACTOR_SPREAD = 2.0**9


class StoringDesign(Design):
    """The half of `NetworkDesign` that gives operations their operands."""

    def __init__(self, calibration: Calibration, levels: Levels) -> None:
        assert calibration.bits and calibration.channels
        self.bits, self.may_scale = calibration.bits, calibration.channels.may_scale
        self.layer_ends: dict[str, tuple[Tensor, Affine]] = {}
        """By the layer's name: the tensor that ends it, and how that is stored."""
        self._rounded: dict[tuple[Tensor, int, bool], Affine] = {}
        self._views: dict[tuple[Tensor, Affine], Affine | None] = {}
        super().__init__(calibration, levels)

    def level(self, tensor: Tensor) -> int:
        """What is on the way to a product starts at the network's width, and all else at 16 bits."""
        if tensor in self.structure.whole:
            # Whole numbers are exact as they are, and would not be in floating point.
            return OPERAND_BITS
        if tensor in self.levels:
            return self.levels[tensor]
        only_moves = isinstance(tensor.op, ops.Input | ops.Fold | ops.Assemble | ops.Take) or is_open_narrow(
            tensor
        )
        is_simple = only_moves or is_map(tensor, "add", "multiply", "minimum", "maximum")
        is_narrow = isinstance(tensor.op, ops.Contract) or (
            is_simple and tensor in self.structure.feeds_product
        )
        return self.bits if is_narrow else OPERAND_BITS

    def _levels_of(self, tensor: Tensor) -> list[int]:
        levels = set(super()._levels_of(tensor))
        sources = [behind_views(arg)[0] for arg in tensor.args]
        is_activation = tensor in self.structure.argument and any(
            len(self.structure.uses(x)) > 1 for x in sources
        )
        is_simple = is_map(tensor, "add", "multiply", "minimum", "maximum", "softmax")
        if is_simple or is_activation or isinstance(tensor.op, ops.Fold | ops.Assemble | Output):
            levels.add(WORD)
        if self.calibration.is_measured and layer_parts(tensor):
            levels.add(BALANCED)
            if self.bits < OPERAND_BITS:
                # One step for all channels can be worse at 16 bits than a step for each at 8.
                levels.remove(OPERAND_BITS)
        return sorted(levels)

    def stored_level(self, tensor: Tensor) -> int:
        """The level in which readers other than products share a tensor."""
        users = [user for user, _ in self.structure.uses(tensor)]
        others = [user for user in users if not isinstance(user.op, ops.Contract)]
        return self._shared(tensor, min(max(map(self.level, others or users), default=OPERAND_BITS), WORD))

    def _shared(self, tensor: Tensor, level: int) -> int:
        """Where one reader needs a step for each channel, the others at 16 bits read the same copy.

        So do those at 8 bits beside one at 16, where `read_part` can round their parts from that copy.
        """
        uses = self.structure.uses(tensor)
        is_uneven = any(self.level(user) >= OPERAND_BITS for user, _ in uses)
        if is_uneven and any(_views_to_part(*use) for use in uses):
            level = max(level, OPERAND_BITS)
        is_balanced = any(self.level(user) == BALANCED for user, _ in uses)
        return BALANCED if level == OPERAND_BITS and is_balanced else level

    def grid(self, tensor: Tensor, level: int) -> Grid | None:
        """The steps to which a tensor is rounded at a level, unless it simply gets one format."""
        if level < OPERAND_BITS or (level == BALANCED and tensor in self.may_scale):
            return self.calibration.grids.of(tensor, min(level, OPERAND_BITS))
        return None

    def read(
        self,
        user: Tensor,
        arg: Tensor,
        *,
        stored: bool = False,
        suits: Callable[[Affine], bool] | None = None,
    ) -> Affine:
        """An operand. If what it has put off `suits` neither its views nor its user, it is applied first."""
        source, views = behind_views(arg)
        level = self._level_read(user, source, views, stored)
        value = self.rounded(source, level) if level else self.affine(source)
        if not level and len(self.structure.uses(source)) > 1:
            # An activation that reads its argument twice is spared a second set of constants.
            value = value.real if value.scale.ndim else value.centred
        choices = [lambda: value]
        if value.bits == FINAL or not level:
            choices += [lambda: value.centred, lambda: value.real]
        else:
            choices.append(lambda: self.rounded(source, level, plain=True))
        for choice in choices:
            viewed = self._viewed(self.noted(source, choice()), views)
            if viewed and (suits is None or suits(viewed)):
                return viewed
        return self.read_real(user, arg, stored=stored)

    def read_part(self, user: Tensor, arg: Tensor) -> Affine | None:
        """A product's operand at 8 bits, if it is a part of a tensor that others need at 16.

        Attention's queries, keys and values often come from one layer.
        """
        source, views = behind_views(arg)
        level, cut = self.level(user), _views_to_part(user, views)
        if not (cut and level < OPERAND_BITS <= self._shared(source, level)):
            return None
        part = self._viewed(self.rounded(source, self._shared(source, level)), cut)
        if part is None or part.bits == FINAL:
            return None
        part = _on_grid(part, self.calibration.grids.whole(source, level, cut))
        return self._viewed(in_memory(part), views[len(cut) :])

    def read_real(self, user: Tensor, arg: Tensor, *, stored: bool = False) -> Affine:
        source, views = behind_views(arg)
        level = self._level_read(user, source, views, stored)
        value = self.rounded(source, level) if level else self.affine(source)
        if isinstance(user.op, ops.Quantise) and not value.is_plain:
            # With only a few levels, one value that rounds the other way can change a network's answer.
            is_coarse = user.op.format.bits < 8
            error = error_for(OPERAND_BITS if is_coarse else user.op.format.bits)
            value = value.having(value.held_as(1.0, error=error, fine_offset=is_coarse))
        viewed = self._viewed(self.noted(source, value.real), views)
        assert viewed is not None
        return viewed

    def _level_read(self, user: Tensor, source: Tensor, views: Sequence[Tensor], stored: bool) -> int | None:
        """The level to which a tensor is rounded for this user, if it is."""
        if isinstance(user.op, ops.Contract):
            return self._shared(source, min(self.level(user), BALANCED))
        if source not in self.structure.after_product:
            return None
        copies = any(not (isinstance(view.op, ops.Reshape) or permutation(view)) for view in views)
        users = [each for each, _ in self.structure.uses(source)]
        is_shared = len(users) > 1 and not all(each in self.structure.argument for each in users)
        if stored or copies or is_shared:
            return self.stored_level(source)
        # An activation that reads its argument twice takes the lanes half as long on 16 bits.
        is_argument = len(users) > 1 and not self.affine(source).scale.ndim
        return OPERAND_BITS if is_argument and self.level(user) <= OPERAND_BITS else None

    def rounded(self, tensor: Tensor, level: int, *, plain: bool = False) -> Affine:
        """The tensor as it is stored. A `plain` one has one step for all channels, and no offset."""
        value = self.affine(tensor)
        if value.bits is not None and value.bits <= level and not plain:
            return value
        if (tensor, level, plain) not in self._rounded:
            grid = None if plain else self.grid(tensor, level)
            if plain and level < OPERAND_BITS:
                grid = self.calibration.grids.whole(tensor, level)
            if grid:
                result = _on_grid(value, grid)
            else:
                keeps_scale = tensor in self.may_scale and not plain and not value.scale.ndim
                held = self.noted(tensor, value.centred if keeps_scale else value.real)
                bits = WORD if level == WORD else OPERAND_BITS
                stored = held.tensor.narrow(
                    self._roomy_word(held.tensor) if level == WORD else None, bits=bits
                )
                result = self.noted(tensor, Affine(stored, held.scale, bits=bits))
            name = value.name or tensor.source
            result.tensor.named(name)
            self._rounded[tensor, level, plain] = result
            if not isinstance(tensor.op, ops.Input):
                self.layer_ends[name] = (tensor, result)
        return self._rounded[tensor, level, plain]

    def _roomy_word(self, held: Tensor) -> Format | None:
        seen = self.ranges.get(held)
        return Format.holding(max(-seen[0], seen[1]) * 2**WIDE_HEADROOM, WORD) if seen and any(seen) else None

    def _viewed(self, value: Affine, views: Sequence[Tensor]) -> Affine | None:
        """None if a border's value is no whole number of steps, the same for all channels."""
        for view in views:
            if (view, value) not in self._views:
                self._views[view, value] = self._view(view, value)
            if (viewed := self._views[view, value]) is None:
                return None
            value = self.noted(view, viewed)
        return value

    def _view(self, view: Tensor, value: Affine) -> Affine | None:
        op = view.op
        if isinstance(op, ops.Assemble) and op.fill is not None and math.isfinite(op.fill):
            steps = (op.fill - value.offset) / value.scale
            fill = float(np.rint(steps.flat[0]))
            if not (np.abs(steps - fill) < 1e-6).all():
                return self._bordered(view, value) if value.is_plain else None
            op = replace(op, fill=fill)
        tensor = node(op, [value.tensor], view.shape)
        return replace(
            value, tensor=tensor, scale=through(view, value.scale), offset=through(view, value.offset)
        )

    def _bordered(self, view: Tensor, value: Affine) -> Affine:
        """The tensor's own format may be too coarse for the border's value, so that is added to zeros."""
        assert isinstance(view.op, ops.Assemble)
        border = view.op.real(view.shape, np.zeros(value.tensor.shape))
        return value.having(node(replace(view.op, fill=0.0), [value.tensor], view.shape) + border)


def _views_to_part(user: Tensor, views: Sequence[Tensor]) -> Sequence[Tensor]:
    """For a product of two computed tensors, the views up to the last that leaves elements out."""
    if not isinstance(user.op, ops.Contract) or layer_parts(user) or any(map(is_padding, views)):
        return []
    ends = [place + 1 for place, view in enumerate(views) if view.size < view.args[0].size]
    return views[: max(ends, default=0)]


def in_memory(value: Affine) -> Affine:
    """Stored as it is, and where it is made."""
    stored = Tensor(ops.Narrow(None, VALUE_BITS, stored=True), [value.tensor], value.tensor.shape)
    return replace(value, tensor=stored)


def step_for(scale: np.ndarray, grid: Grid) -> np.ndarray:
    """A grid's steps, grown where that lets the factors from `scale` to them share a binary point."""
    factor = scale / grid.step
    if grid.step.ndim == 0 or grid.is_rigid or factor.size != grid.step.size:
        return grid.step
    return compact(
        scale / snapped(np.minimum(factor, LARGEST_FACTOR_SPREAD * np.median(factor)), upwards=False)
    )


def _on_grid(value: Affine, grid: Grid) -> Affine:
    step = value.scale if value.grid is grid else step_for(value.scale, grid)
    offset = compact(-grid.zero * step)
    tensor = value.held_as(step, offset, error=error_for(grid.format.bits))
    if parts := with_constant(tensor, "minimum"):
        # Limits that all reach the end of the format, as ReLU6's may, become one.
        tensor = minimum(parts[0], compact(np.minimum(np.rint(parts[1]), grid.format.high)))
    return Affine(tensor.narrow(grid.format), step, offset, grid.format.bits)
