"""What a model's first axis is: separate samples, or something along which it computes.

No file says which, so the graph is tried in float64 on random values.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from accel.errors import InputError
from accel.frontends.network import Network, Translation
from accel.graph import ops
from accel.host.targets.batch import Batch
from accel.host.targets.samples import Stack
from accel.host.targets.target import seeded
from accel.ir.view import Shape
from accel.quantisation.graph import Graph


def input_shapes(model: Network, arrays: Mapping[str, Stack], source: str) -> dict[str, Shape]:
    """One sample for each run, unless the model mixes the samples along an axis that it leaves open."""
    declared = {name: each.shape for name, each in model.inputs.items()}
    shapes = {name: shape_for_a_run(shape, arrays[name].shape) for name, shape in declared.items()}
    open_first = [name for name, shape in declared.items() if shape is None or shape[:1] == (None,)]
    batch = Batch.of(arrays, shapes, source, fill=True)
    if (
        batch.runs > 1
        and batch.rows == 1
        and open_first
        and _mixes_samples(model, arrays, shapes, open_first)
    ):
        return shapes | {name: (batch.runs, *shapes[name][1:]) for name in open_first}
    return shapes


def shape_for_a_run(declared: tuple[int | None, ...] | None, given: Shape) -> Shape:
    """An open first axis has length 1, and other open axes follow the array."""
    declared = (None,) * len(given) if declared is None else declared
    lined_up = ((1,) * len(declared) + given)[len(given) :]
    extents = [other if extent is None else extent for extent, other in zip(declared, lined_up)]
    return (1, *extents[1:]) if declared[:1] == (None,) else tuple(extents)


def _mixes_samples(
    model: Network, arrays: Mapping[str, Stack], shapes: dict[str, Shape], batched: list[str]
) -> bool:
    """Whether two samples together give other results than each alone."""
    doubled = shapes | {name: (2, *shapes[name][1:]) for name in batched}
    try:
        together = model.translate(doubled).graph
    except InputError:
        return False
    try:
        alone = model.translate(shapes).graph
    except InputError:
        return True
    if alone is None or together is None:
        return alone is not together
    pair = _random_inputs(model, arrays, doubled)
    with np.errstate(all="ignore"):
        together, alone = _unrounded(together), _unrounded(alone)
        expected = together.evaluate(pair)
        halves = [alone.evaluate(pair | {name: pair[name][[row]] for name in batched}) for row in (0, 1)]
    return not all(
        _agree(np.concatenate([np.atleast_1d(half[name]) for half in halves]), values)
        for name, values in expected.items()
    )


def _unrounded(graph: Graph) -> Graph:
    """Dynamic quantisation takes its scale from a whole batch, but only its rounding depends on that."""
    plain = graph.rewritten(lambda old, new: new.args[0] if isinstance(new.op, ops.Quantise) else new)
    return Graph(plain.outputs)


def has_separate_rows(
    model: Network, arrays: Mapping[str, Stack], shapes: Mapping[str, Shape], translation: Translation
) -> bool:
    """Whether the first axis is a batch of several samples, so that filling it up changes no result.

    If it is, moving every sample down a row, with a new one on top, moves every result down a row.
    """
    lengths = {shape[0] if shape else 1 for shape in translation.outputs.values()}
    if translation.graph is None or len(lengths) != 1 or (rows := lengths.pop()) < 2:
        return False
    batched = [name for name, shape in shapes.items() if shape[:1] == (rows,)]
    if not batched or any(
        shape[0] > 1 for name, shape in shapes.items() if shape[1:] and name not in batched
    ):
        return False
    longer = _random_inputs(model, arrays, {**shapes, **{x: (rows + 1, *shapes[x][1:]) for x in batched}})
    with np.errstate(all="ignore"):
        before, after = (
            translation.graph.evaluate(longer | {name: longer[name][part] for name in batched})
            for part in (slice(1, None), slice(None, -1))
        )
    return all(_agree(before[name][:-1], after[name][1:]) for name in before)


def _random_inputs(
    model: Network, arrays: Mapping[str, Stack], shapes: Mapping[str, Shape]
) -> dict[str, np.ndarray]:
    """Values are drawn from the samples where those vary, as a model may have no result for others."""
    random = np.random.default_rng(0)
    inputs = {}
    for name, shape in shapes.items():
        array = arrays[name]
        if isinstance(array, np.ndarray) and array.size and (values := _some_of(array, random)).std() > 0:
            inputs[name] = random.choice(values, shape)
        elif (format := model.inputs[name].format) and format.bits > 8:
            inputs[name] = random.integers(0, 2, shape).astype(np.float64)
        else:
            inputs[name] = seeded(random, {name: (shape, format)})[name]
    return inputs


def _some_of(array: np.ndarray, random: np.random.Generator, count: int = 4096) -> np.ndarray:
    """Distinct values of an array, so that the blank parts of sparse samples do not crowd out the rest."""
    return np.unique(array.flat[random.integers(0, array.size, count)]).astype(np.float64)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-6, 1e-12, equal_nan=True)
