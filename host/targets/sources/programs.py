"""Programs in `.accel` files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accel import store
from accel.errors import InputError
from accel.host.targets.pictures.settings import PictureSettings, given
from accel.host.targets.target import Target, seeded
from accel.ir.program import Program
from accel.ir.serialise import decode, encode

KIND = "program"


def save_program(path: str | Path, source: Program | Target) -> None:
    """Write a program, for `load_program`, `load_target` and the command line to read.

    Args:
        path: The `.accel` file, which is replaced only once the new one is whole.
        source: A program, or a target that has one. A target's settings for pictures are kept too.

    Raises:
        InputError: If the program has a primitive of your own, or was calibrated on random numbers.
    """
    target = source if isinstance(source, Target) else Target(source, {})
    target.require_real_formats()
    store.save(path, store.Stored(KIND, *encoded(target)))


def encoded(target: Target) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its program, and what a file remembers about its inputs and outputs."""
    description, arrays = encode(target.program)
    description |= {"useful": target.useful, "empty_outputs": target.empty_outputs}
    about_inputs = {
        "pictures": given(target.pictures),
        "integer_inputs": target.integer_inputs,
        "separate_rows": target.separate_rows,
    }
    return description | {key: value for key, value in about_inputs.items() if value}, arrays


def load_program(path: str | Path) -> Program:
    """Read a program, and prove that it is safe to run.

    Args:
        path: A `.accel` file from `save_program` or `accel import`.

    Returns:
        The program, with the bits that it was saved with.

    Raises:
        InputError: If the file is damaged, or holds something else.
    """
    return restored(Path(path), store.load(path, KIND)).program


def stored_target(random: np.random.Generator, path: Path, stored: store.Stored) -> Target:
    target = restored(path, stored)
    return replace(
        target, inputs=seeded_inputs(random, target.program), seeded=bool(target.program.named("input"))
    )


def restored(path: Path, stored: store.Stored) -> Target:
    with store.restoring(path):
        program = decode(stored.description, stored.arrays)
        # An input that nobody writes holds zeros, and the proofs must cover that.
        if not all(port.buffer.low <= 0 <= port.buffer.high for port in program.named("input").values()):
            raise InputError("an input's range leaves out zero")
        useful = {name: float(share) for name, share in stored.description.get("useful", {}).items()}
        if not all(0 <= share <= 1 for share in useful.values()):
            raise InputError("a kernel's useful share is not from 0 to 1")
        shapes = stored.description.get("empty_outputs", {})
        empty = {name: np.empty((0, *shape), np.float32).shape[1:] for name, shape in shapes.items()}
        if any(min(shape) != 0 for shape in empty.values()):
            raise InputError("an output without a port has elements")
        settings = stored.description.get("pictures")
        return Target(
            program,
            {},
            useful=useful,
            empty_outputs=empty,
            pictures=PictureSettings(**settings) if settings else None,
            integer_inputs=tuple(stored.description.get("integer_inputs", ())),
            separate_rows=bool(stored.description.get("separate_rows")),
        )


def seeded_inputs(random: np.random.Generator, program: Program) -> dict[str, np.ndarray]:
    """Over the range that calibration saw, where that is known."""
    ports = program.named("input")
    inputs = seeded(random, {name: (port.shape, port.format) for name, port in ports.items()})
    for name, port in ports.items():
        if seen := port.calibrated:
            inputs[name] = port.real(port.steps(random.uniform(seen.low, seen.high, port.shape)))
    return inputs
