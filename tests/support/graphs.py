"""Seeded random graphs over the whole API.

A graph is recorded as a tape of steps, each a function of a library and earlier values, so that the same
tape runs on accel and on the oracle. An `exact` graph holds whole numbers and never needs rounding, so its
program must equal the oracle. The others round and saturate freely.
"""

import dataclasses
import math
import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import accel
from accel import Format, GraphError, Tensor
from tests.support import oracle
from tests.support.operations import FAMILIES

LARGEST = 12_000
"""Elements of a tensor: enough for many tiles on a small engine."""

RUNS = 2

ACCEL = types.SimpleNamespace(
    **{name: getattr(accel, name) for name in accel.__all__},
    narrow=Tensor.narrow,
    take=Tensor.take,
    broadcast_to=Tensor.broadcast_to,
)


class Unsuitable(Exception):
    """A step that does not apply to the values at hand."""


@dataclass(eq=False)
class Value:
    """A tensor to be. `format` holds whatever it can become, and `typical` is its value in the first run."""

    typical: np.ndarray
    format: Format
    key: int

    @property
    def shape(self):
        return self.typical.shape


@dataclass
class Step:
    function: Callable
    operands: tuple[Value, ...]
    results: tuple[Value, ...]


def play(tape, library, known):
    known = dict(known)
    for step in tape:
        results = step.function(library, *(known[operand] for operand in step.operands))
        known |= zip(step.results, results if isinstance(results, tuple) else [results], strict=True)
    return known


@dataclass(frozen=True)
class Recipe:
    """Each of `steps` is an operation's name and its own seed, so that leaving one out changes few others."""

    steps: tuple[tuple[str, int], ...]
    exact: bool
    scale: int = 1
    """Axes are up to this many times longer."""

    @classmethod
    def random(cls, seed, scale=1):
        random = np.random.default_rng(seed)
        weights = random.dirichlet([0.7] * len(FAMILIES))
        exact = seed % 2 == 0
        steps = []
        for family in random.choice(list(FAMILIES), random.integers(1, 12), p=weights):
            names = [name for name, each in FAMILIES[family].items() if each.exact or not exact]
            steps.append((str(random.choice(names)), int(random.integers(1 << 30))))
        return cls(tuple(steps), exact, scale)

    def shrunk(self, fails):
        """A recipe that still fails, and passes without any one of its steps."""
        for place in reversed(range(len(self.steps))):
            shorter = dataclasses.replace(self, steps=self.steps[:place] + self.steps[place + 1 :])
            if shorter.steps and fails(shorter):
                return shorter.shrunk(fails)
        return self


class Case:
    """A recipe's `program`, the `samples` of its runs and, if it is exact, what each run should give."""

    def __init__(self, recipe):
        self.exact, self.scale, self.depth = recipe.exact, recipe.scale, 0
        self.tape, self.pool, self.updates = [], [], {}
        self.inputs, self.states = {}, {}
        self.samples = [{} for _ in range(RUNS)]
        self.random, self.seed = np.random.default_rng(0), 0
        for name, seed in recipe.steps:
            self.random, self.seed = np.random.default_rng(seed), seed
            self.perform(name)
        used = {operand for step in self.tape for operand in step.operands}
        wanted = [value for value in self.pool if value not in used or value.key % 5 == 0]
        self.outputs = {f"y{place}": value for place, value in enumerate(wanted or [self.new((3,))])}

        leaves = {value: accel.input(name, value.shape, value.format) for name, value in self.inputs.items()}
        leaves |= {
            value: accel.state(name, value.typical, value.format) for name, value in self.states.items()
        }
        tensors = play(self.tape, ACCEL, leaves)
        self.graph = accel.Graph(
            {name: tensors[value] for name, value in self.outputs.items()},
            {tensors[state]: tensors[value] for state, value in self.updates.items()},
        )
        self.samples = [{name: sample[name] for name in self.graph.inputs} for sample in self.samples]
        calibrated = not self.exact and self.seed % 3
        self.program = self.graph.compile(
            ranges=self.graph.calibrate(self.samples[0]) if calibrated else None
        )

    def expected(self):
        known = {value: value.typical for value in [*self.states.values(), *self.inputs.values()]}
        for sample in self.samples:
            known |= {self.inputs[name]: array for name, array in sample.items()}
            values = play(self.tape, oracle, known)
            known |= {state: values[value] for state, value in self.updates.items()}
            states = {name: known[self.states[name]] for name in self.graph.states}
            yield {name: values[value] for name, value in self.outputs.items()} | states

    def perform(self, name):
        operation = next(family[name] for family in FAMILIES.values() if name in family)
        length = len(self.tape)
        try:
            self.pool.append(operation.build(self))
        except Unsuitable:
            del self.tape[length:]

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choose(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability):
        return self.random.random() < probability

    def extent(self, most=70):
        """Mostly small, and seldom a multiple of anything."""
        extent = self.choose(1, 2, 3, self.integer(2, 9), self.integer(4, 20), self.integer(9, 70))
        return min(extent, most) * self.integer(1, self.scale)

    def any_format(self, widest=48):
        bits = min(self.choose(8, 8, 16, 16, 16, 32, 48, self.integer(2, 16), self.integer(17, 47)), widest)
        fraction = self.choose(0, self.integer(0, min(bits - 2, 6)))
        if not self.exact:
            fraction = self.choose(fraction, bits - 3, self.integer(-4, bits + 2))
        return Format(bits, fraction, bits == widest or self.chance(0.75))

    def data(self, shape, format):
        """Small, full-range or extreme values that the format holds."""
        spread = self.choose(
            3.0, 2.0**format.fraction * 4, format.high / 4, format.high / 4, format.high * 2.0
        )
        steps = self.random.normal(size=shape) * spread
        values = format.real(
            np.clip(np.floor(steps if format.signed else abs(steps)), format.low, format.high)
        )
        return np.asarray(np.trunc(values) if self.exact else values)

    def value(self, typical, format):
        return Value(np.asarray(typical, np.float64), format, self.integer(0, 1 << 30))

    def new(self, shape, widest=48, constants=0.2):
        """An input or a constant."""
        if math.prod(shape) > LARGEST * self.scale**2:
            raise Unsuitable
        format = self.any_format(widest)
        arrays = [self.data(shape, format) for _ in range(RUNS)]
        value = self.value(arrays[0], format)
        if self.chance(constants):
            self.tape.append(Step(lambda library: library.constant(arrays[0], format), (), (value,)))
            return value
        name = f"x{len(self.inputs)}"
        self.inputs[name] = value
        for sample, array in zip(self.samples, arrays):
            sample[name] = array
        return value

    def state(self, shape):
        format = self.any_format(46)
        self.states[f"s{len(self.states)}"] = value = self.value(self.data(shape, format), format)
        return value

    def pick(self, suits=lambda shape: True, shape=None):
        """An earlier value, mostly the last, or else a new one."""
        salt, recent, fresh = self.integer(1, 1 << 30), self.chance(0.6), self.chance(0.1)
        fitting = [value for value in self.pool if suits(value.shape)]
        if fitting and not fresh:
            return fitting[-1] if recent else min(fitting, key=lambda value: hash((value.key, salt)))
        if shape is None:
            rank = self.choose(0, 1, 1, 2, 2, 2, 3, 3, 4)
            shape = tuple(self.extent(70 if rank < 3 else 12) for _ in range(rank))
        if not suits(shape):
            raise Unsuitable
        return self.new(shape)

    def shaped(self, shape, widest=48, constants=0.2):
        """A value of a given shape: an earlier one made to fit, or a new one."""
        size = math.prod(shape)
        if not self.pool or self.chance(0.4):
            return self.new(shape, widest, constants)
        value = self.pick(lambda each: math.prod(each) >= size or self.depth, shape)
        if value.shape == shape:
            return value
        if value.typical.size < size:
            return self.apply(lambda library, x: library.broadcast_to(x.reshape(-1)[0], shape), value)
        if len(shape) == len(value.shape) and all(a <= b for a, b in zip(shape, value.shape)):
            return self.apply(lambda _, x: x[tuple(slice(-extent, None) for extent in shape)], value)
        return self.apply(lambda _, x: x.reshape(-1)[:size].reshape(shape), value)

    def apply(self, function, *operands):
        """Record a step. Compiling it alone gives its result's format, and shows that it is legal."""
        sample = {f"x{place}": operand.typical for place, operand in enumerate(operands)}
        tensors = [accel.input(name, each.shape, each.format) for name, each in zip(sample, operands)]
        try:
            graph = accel.Graph({"y": function(ACCEL, *tensors)})
            if graph.outputs["y"].size > LARGEST * self.scale**2:
                raise Unsuitable
            format = graph.compile().ports["y"].format
        except GraphError:
            raise Unsuitable from None
        with np.errstate(all="ignore"):
            typical = graph.evaluate(sample)["y"]
        if not (np.abs(typical) < 2.0**60).all():
            raise Unsuitable
        result = self.value(typical, format)
        self.tape.append(Step(function, operands, (result,)))
        return result

    def whole(self, value, low, high):
        """The value scaled and clipped to whole numbers from `low` to `high`."""
        peak = float(np.abs(value.typical).max())
        scale = 2.0 ** -max(math.ceil(math.log2(max(peak, 1) / max(high, -low, 1))) - self.choose(0, 1), 0)
        return self.apply(lambda library, x: library.clip(library.floor(x * scale), low, high), value)

    def within(self, value, bits):
        """In an exact graph, an operand narrow enough for the next step not to round it."""
        if not self.exact or (
            value.format.bits + (not value.format.signed) <= bits and 0 <= value.format.fraction <= 8
        ):
            return value
        return self.whole(value, -(1 << bits - 1), (1 << bits - 1) - 1)

    def fitted(self, value, format):
        """In an exact graph, a value that the format holds."""
        if not self.exact:
            return value
        return self.whole(value, -(-format.low >> format.fraction), format.high >> format.fraction)

    def loop(self, starts, count):
        """A loop whose body is a few random steps, which may use what is outside it."""
        formats = [self.any_format(32) for _ in starts]
        starts = [self.fitted(start, format) for start, format in zip(starts, formats)]
        carries = [self.value(start.typical, format) for start, format in zip(starts, formats)]
        outer_tape, outer_pool = self.tape, self.pool
        self.tape, self.pool, self.depth = [], [*outer_pool, *carries], self.depth + 1
        try:
            names = [name for family in FAMILIES.values() for name, each in family.items() if each.exact]
            for _ in range(self.integer(0, 3)):
                self.perform(self.choose(*names))
            results = [self.fitted(self.shaped(each.shape), each.format) for each in carries]
            body = self.tape
        finally:
            self.tape, self.pool, self.depth = outer_tape, outer_pool, self.depth - 1
        inside = {*carries, *(result for step in body for result in step.results)}
        used = [*results, *(operand for step in body for operand in step.operands)]
        outside = list(dict.fromkeys(value for value in used if value not in inside))

        def function(library, *operands):
            def turn(*variables):
                values = play(
                    body, library, zip([*carries, *outside], [*variables, *operands[len(starts) :]])
                )
                return [values[result] for result in results]

            return tuple(library.repeat(count, turn, *operands[: len(starts)], formats=formats))

        finals = tuple(self.value(result.typical, format) for result, format in zip(results, formats))
        self.tape.append(Step(function, (*starts, *outside), finals))
        return finals


def check_seeds(seeds, check, scale=1):
    """Check each seed's case. A failure names the shortest recipe that still fails."""

    def failure(recipe):
        try:
            check(Case(recipe))
        except Exception as error:
            return error
        return None

    for seed in seeds:
        if failure(recipe := Recipe.random(seed, scale)):
            shortest = recipe.shrunk(failure)
            raise AssertionError(f"seed {seed} fails, and so does Case({shortest})") from failure(shortest)
