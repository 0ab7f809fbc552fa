"""A program as JSON and named arrays, which is what a `.accel` file holds.

Buffers and expressions are listed once and referred to by position. Only what cannot be derived is stored:
every interval is proved again on reading.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, TypeVar

import numpy as np

from accel.errors import InputError
from accel.ir import expr as ir
from accel.ir.format import Format
from accel.ir.port import Calibrated
from accel.ir.primitives import PRIMITIVES
from accel.ir.program import Kernel, Loop, Port, Program, Step, Store, kernels
from accel.ir.validate import check_buffer, check_operands, check_table, validate
from accel.ir.view import Buffer, Shape, View

_Item = TypeVar("_Item")


def encode(program: Program) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    validate(program)
    buffers = {buffer: place for place, buffer in enumerate(program.buffers)}
    roots = [value for kernel, _ in kernels(program.steps) for value in kernel.values]
    expressions = {expr: place for place, expr in enumerate(ir.walk(roots, into_reductions=True))}

    def view(each: View) -> dict[str, Any]:
        dynamic = {"dynamic": view(each.dynamic)} if each.dynamic else {}
        return {"buffer": buffers[each.buffer], "offset": each.offset, "strides": each.strides, **dynamic}

    def expression(expr: ir.Expr) -> dict[str, Any]:
        if isinstance(expr, ir.Const):
            return {"const": expr.value}
        if isinstance(expr, ir.Load):
            return {"load": view(expr.view)}
        if isinstance(expr, ir.Lookup):
            return {"lookup": expressions[expr.args[0]], "table": buffers[expr.table]}
        if isinstance(expr, ir.Reduce):
            body, bounds = expressions[expr.body], [expr.low, expr.high]
            return {"reduce": expr.primitive.name, "extents": expr.extents, "body": body, "bounds": bounds}
        assert isinstance(expr, ir.Apply)
        return {"apply": expr.primitive.name, "operands": [expressions[arg] for arg in expr.args]}

    def step(each: Step) -> dict[str, Any]:
        if isinstance(each, Loop):
            return {"loop": each.count, "body": [step(inner) for inner in each.body]}
        stores = [{"view": view(s.view), "value": expressions[s.value], "add": s.add} for s in each.stores]
        return {"kernel": each.name, "shape": each.shape, "stores": stores}

    description = {
        "buffers": [
            {"name": b.name, "size": b.size, "range": [b.low, b.high], "role": b.role, "fill": b.fill}
            for b in buffers
        ],
        "expressions": [expression(expr) for expr in expressions],
        "steps": [step(each) for each in program.steps],
        "ports": [_encoded_port(name, port, buffers[port.buffer]) for name, port in program.ports.items()],
        "most_saturations": program.most_saturations,
    }
    return description, {f"buffer{place}": b.initial() for b, place in buffers.items() if b.data is not None}


def _encoded_port(name: str, port: Port, buffer: int) -> dict[str, Any]:
    return {
        "name": name,
        "buffer": buffer,
        "shape": port.shape,
        "bits": port.format.bits,
        # Under another key, a release that knows no floating ports refuses one and does not misread it.
        "floating_fraction" if port.floating else "fraction": port.format.fraction,
        "signed": bool(port.format.signed),
        "calibrated": port.calibrated and [float(each) for each in astuple(port.calibrated)],
    }


def decode(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Program:
    """The program, if it is well formed and safe to run."""
    try:
        program = _Decoder(description, arrays).program
        validate(program)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"its program is malformed ({type(error).__name__}: {error})") from None
    return program


class _Decoder:
    def __init__(self, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        listed = enumerate(description["buffers"])
        self.buffers = [_buffer(entry, arrays.get(f"buffer{place}")) for place, entry in listed]
        self.expressions: list[ir.Expr] = []
        for entry in description["expressions"]:
            self.expressions.append(self.expression(entry))
        ports = {_typed(entry["name"], str): self.port(entry) for entry in description["ports"]}
        most = description.get("most_saturations")
        self.program = Program(
            ports, tuple(map(self.step, description["steps"])), None if most is None else _typed(most, int)
        )

    def port(self, entry: Mapping[str, Any]) -> Port:
        floating = "floating_fraction" in entry
        fraction = _typed(entry["floating_fraction" if floating else "fraction"], int)
        format = Format(_typed(entry["bits"], int), fraction, _typed(entry["signed"], bool))
        seen = entry.get("calibrated")
        calibrated = None if seen is None else Calibrated(*(_typed(each, float) for each in seen))
        return Port(
            _at(self.buffers, entry["buffer"]), _integers(entry["shape"]), format, floating, calibrated
        )

    def view(self, entry: Mapping[str, Any]) -> View:
        dynamic = self.view(entry["dynamic"]) if "dynamic" in entry else None
        offset, *strides = _integers([entry["offset"], *entry["strides"]])
        return View(_at(self.buffers, entry["buffer"]), offset, tuple(strides), dynamic)

    def expression(self, entry: Mapping[str, Any]) -> ir.Expr:
        if "const" in entry:
            return ir.const(*_integers([entry["const"]]))
        if "load" in entry:
            return ir.load(self.view(entry["load"]))
        if "lookup" in entry:
            value, table = _at(self.expressions, entry["lookup"]), _at(self.buffers, entry["table"])
            check_table(value, table)
            return ir.lookup(value, table)
        if "reduce" in entry:
            low, high = _integers(entry["bounds"])
            body = _at(self.expressions, entry["body"])
            return ir.reduce(PRIMITIVES[entry["reduce"]], _integers(entry["extents"]), body, (low, high))
        operands = [_at(self.expressions, place) for place in entry["operands"]]
        check_operands(PRIMITIVES[entry["apply"]], operands)
        return ir.apply(PRIMITIVES[entry["apply"]], *operands)

    def step(self, entry: Mapping[str, Any]) -> Step:
        if "loop" in entry:
            return Loop(_typed(entry["loop"], int), tuple(map(self.step, entry["body"])))
        stores = (
            Store(self.view(each["view"]), _at(self.expressions, each["value"]), _typed(each["add"], bool))
            for each in entry["stores"]
        )
        return Kernel(_typed(entry["kernel"], str), _integers(entry["shape"]), tuple(stores))


def _buffer(entry: Mapping[str, Any], data: np.ndarray | None) -> Buffer:
    size, low, high = _integers([entry["size"], *entry["range"]])
    fill = None if entry["fill"] is None else _typed(entry["fill"], int)
    buffer = Buffer(_typed(entry["name"], str), size, low, high, entry["role"], data, fill)
    check_buffer(buffer)
    return buffer


def _typed(value: Any, kind: type[_Item]) -> _Item:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} is not of type {kind.__name__}")
    return value


def _integers(values: Sequence[Any]) -> Shape:
    return tuple(_typed(value, int) for value in values)


def _at(items: Sequence[_Item], place: Any) -> _Item:
    if not 0 <= _typed(place, int) < len(items):
        raise IndexError(f"there is no entry {place}")
    return items[place]
