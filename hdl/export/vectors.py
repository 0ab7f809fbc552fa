"""A compiled program with one run's inputs and results, and the testbench that replays it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accel.compiler.image import Image
from accel.compiler.memory import to_planes
from accel.engine.commands import fingerprint
from accel.hdl.export.core import bus_pins
from accel.hdl.export.render import PREFIX, Files, named, render
from accel.ir.program import Program


@dataclass(frozen=True)
class Vectors:
    """`inputs` and `results` are integers by port. A run that takes over `cycle_limit` has hung."""

    program: Program
    image: Image
    inputs: Mapping[str, np.ndarray]
    results: Mapping[str, np.ndarray]
    saturations: int
    cycle_limit: int

    def first_memory(self) -> np.ndarray:
        """The bytes of memory before the first input: commands, constants and the states' first values."""
        memory = np.zeros(self.image.size, np.uint8)
        for address, content in self.image.contents:
            memory[address : address + len(content)] = np.frombuffer(content, np.uint8)
        self.place(memory, {name: port.buffer.initial() for name, port in self.program.ports.items()})
        return memory

    def place(self, memory: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
        for name, values in arrays.items():
            buffer = self.program.ports[name].buffer
            stored = to_planes(buffer, values.astype(buffer.dtype).ravel()).view(np.uint8).ravel()
            memory[self.image.addresses[buffer] :][: len(stored)] = stored


def _hexadecimal(words: np.ndarray) -> bytes:
    """A line for each row of 32-bit words, as `$readmemh` reads it."""
    return words.astype(">u4").tobytes().hex("\n", 4 * words.shape[1]).encode() + b"\n"


def testbench_files(vectors: Vectors, prefix: str = PREFIX) -> Files:
    config, ports = vectors.image.config, vectors.program.ports
    memory = vectors.first_memory()
    expected, checked = np.zeros_like(memory), np.zeros_like(memory)
    vectors.place(memory, vectors.inputs)
    vectors.place(expected, vectors.results)
    vectors.place(checked, {name: np.full(values.shape, -1) for name, values in vectors.results.items()})
    # An output starts as the opposite of its result, so that a store that never comes cannot pass.
    fresh = [
        name for name, port in ports.items() if port.buffer.role == "output" and port.buffer.fill is None
    ]
    vectors.place(memory, {name: ~vectors.results[name] for name in fresh})

    words = np.flatnonzero(checked.view("<u4"))
    checks = np.stack([4 * words, checked.view("<u4")[words], expected.view("<u4")[words]], axis=1)
    text = render(
        "core/testbench.v",
        name=f"{prefix}_testbench",
        config=config,
        buses=bus_pins(config),
        fingerprint=fingerprint(config),
        vectors=vectors,
        checks=len(checks),
        checksum=int(checks[:, :2].sum(dtype=np.uint32)),
        **named(prefix),
    )
    return {
        f"{prefix}_testbench.v": text,
        f"{prefix}_memory.hex": _hexadecimal(memory.view("<u4").reshape(-1, 1)),
        f"{prefix}_expected.hex": _hexadecimal(checks),
    }
