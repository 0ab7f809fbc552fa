"""A schedule as JSON and arrays, and the key under which it may stand in for planning a program again."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from accel.ir.expr import Apply, Expr, Load, Lookup, Reduce, walk
from accel.ir.primitives import PRIMITIVES
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import Buffer, View
from accel.opencl.planning import Machine
from accel.opencl.schedule import Repeat, Schedule
from accel.opencl.source import Routine

_Base = TypeVar("_Base")


class Structure:
    """All that a planner sees of a program, and the program's buffers in an order that follows from it.

    Names are left out, and so is the first content of states. That of constants is in, since it can become
    part of the code. A primitive of the user's own counts with its OpenCL text and the bounds that it gives.
    """

    def __init__(self, program: Program) -> None:
        self._places: dict[Buffer, int] = {}
        self._expressions: dict[Expr, int] = {}
        self._nodes: list[object] = []
        ports = [self._place(port.buffer) for port in program.ports.values()]
        steps = [self._step(step) for step in program.steps]
        self.buffers = list(self._places)
        self.kernels = [kernel for kernel, _ in kernels(program.steps)]
        self._owners = {id(each.data): at for each, at in self._places.items() if each.data is not None}
        buffers = [(x.size, x.low, x.high, x.role, x.fill, self.owner(x)) for x in self.buffers]
        digest = hashlib.sha256(repr((ports, steps, self._nodes, buffers)).encode())
        for place, buffer in enumerate(self.buffers):
            if buffer.role == "constant" and buffer.data is not None:
                digest.update(f"{place} {buffer.data.dtype}".encode())
                digest.update(np.ascontiguousarray(buffer.data).data)
        self.digest = digest.hexdigest()

    def owner(self, buffer: Buffer) -> int | None:
        """The place of one of the program's buffers that has the very same array of content."""
        return self._owners.get(id(buffer.data))

    def _place(self, buffer: Buffer) -> int:
        return self._places.setdefault(buffer, len(self._places))

    def _view(self, view: View) -> object:
        return self._place(view.buffer), view.offset, view.strides, view.dynamic and self._view(view.dynamic)

    def _step(self, step: Step) -> object:
        if isinstance(step, Loop):
            return step.count, [self._step(inner) for inner in step.body]
        for expr in walk(step.values, into_reductions=True):
            if expr not in self._expressions:
                self._expressions[expr] = len(self._nodes)
                operands = [self._expressions[arg] for arg in expr.args]
                self._nodes.append((type(expr).__name__, expr.low, expr.high, operands, self._details(expr)))
        stores = [(self._view(each.view), self._expressions[each.value], each.add) for each in step.stores]
        return step.shape, stores

    def _details(self, expr: Expr) -> object:
        if isinstance(expr, Load):
            return self._view(expr.view)
        if isinstance(expr, Lookup):
            return self._place(expr.table)
        if isinstance(expr, Reduce):
            return expr.primitive.name, expr.extents, self._expressions[expr.body]
        if isinstance(expr, Apply):
            name = expr.primitive.name
            return name if PRIMITIVES.get(name) is expr.primitive else (name, expr.primitive.opencl)
        return None


def encode(schedule: Schedule, structure: Structure) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The program's own buffers and their content are only referred to."""
    places = {buffer: place for place, buffer in enumerate(structure.buffers)}
    added: list[list[Any]] = []
    arrays: dict[str, np.ndarray] = {}

    def place_of(buffer: Buffer) -> int:
        if buffer not in places:
            place = places[buffer] = len(places)
            owner = structure.owner(buffer)
            if buffer.data is not None and owner is None:
                arrays[str(place)] = buffer.data
            numbers = [int(number) for number in (buffer.size, buffer.low, buffer.high)]
            added.append([type(buffer).__name__, owner, buffer.fill, buffer.name, *numbers, buffer.role])
        return places[buffer]

    def plain(value: Any) -> Any:
        if isinstance(value, Buffer):
            return {"Buffer": place_of(value)}
        if isinstance(value, Routine | Repeat):
            fields = dataclasses.fields(value)
            return {type(value).__name__: [plain(getattr(value, field.name)) for field in fields]}
        if isinstance(value, tuple | list | frozenset):
            return {type(value).__name__: [plain(each) for each in value]}
        return value.item() if isinstance(value, np.generic) else value

    runs = [schedule.runs[kernel] for kernel in structure.kernels]
    stored = list(schedule.stored.items())
    parts = plain([schedule.routines, schedule.body, schedule.preparation, runs, stored, schedule.loops])
    return {"parts": parts, "buffers": added}, arrays


def decode(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], structure: Structure, machine: Machine
) -> Schedule:
    """What `encode` was given, for another program of the same structure."""
    buffers = list(structure.buffers)
    buffer_kinds = {kind.__name__: kind for kind in _family(Buffer)}
    for kind, owner, fill, *settings in description["buffers"]:
        data = arrays.get(str(len(buffers))) if owner is None else buffers[owner].data
        buffers.append(dataclasses.replace(buffer_kinds[kind](*settings), data=data, fill=fill))
    records: dict[str, Any] = {"Repeat": Repeat} | {kind.__name__: kind for kind in _family(Routine)}
    containers: dict[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset}

    def restored(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "Buffer":
            return buffers[content]
        members: Sequence[Any] = [restored(each) for each in content]
        return containers[kind](members) if kind in containers else records[kind](*members)

    routines, body, preparation, runs, stored, loops = restored(description["parts"])
    own_runs: dict[Kernel, Any] = dict(zip(structure.kernels, runs, strict=True))
    return Schedule(machine, routines, body, preparation, own_runs, dict(stored), loops)


def _family(base: type[_Base]) -> Iterator[type[_Base]]:
    yield base
    for kind in base.__subclasses__():
        yield from _family(kind)
