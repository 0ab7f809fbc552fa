"""A program's memory image, with a C driver and an example that checks itself."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from accel.compiler.memory import plane_count
from accel.engine.commands import LARGEST_PAYLOAD
from accel.hdl.export.core import header
from accel.hdl.export.render import PREFIX, Files, named, render_folder
from accel.hdl.export.vectors import Vectors
from accel.ir.port import EXPONENT_BIAS


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct upper-case words for C, as near to `names` as they can be."""
    result: list[str] = []
    for name in names:
        word = re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") or "UNNAMED"
        while word in result:
            word += f"_{len(result)}"
        result.append(word)
    return result


def c_string(text: str) -> str:
    plain = re.compile(rb"[\w .:/-]")
    bytes_ = (bytes([byte]) for byte in text.encode(errors="replace"))
    return '"' + "".join(each.decode() if plain.match(each) else f"\\{each[0]:03o}" for each in bytes_) + '"'


def driver_files(vectors: Vectors, prefix: str = PREFIX) -> Files:
    image, program = vectors.image, vectors.program
    ports = [
        {
            "identifier": identifier,
            "name": c_string(name),
            "port": port,
            "address": image.addresses[port.buffer],
            "planes": plane_count(port.buffer),
        }
        for identifier, (name, port) in zip(identifiers(program.ports), program.ports.items())
    ]
    arrays = {**vectors.inputs, **vectors.results}
    example = b"".join(
        np.asarray(arrays[name], port.buffer.dtype.newbyteorder("<")).tobytes()
        for name, port in program.ports.items()
    )
    values = {"ports": ports, "vectors": vectors, "most_repeats": LARGEST_PAYLOAD, "bias": EXPONENT_BIAS}
    sources = render_folder("driver", **values, **named(prefix))
    return {
        f"{prefix}_program.bin": vectors.first_memory().tobytes(),
        **header(image.config, prefix),
        **{prefix + name.removeprefix(PREFIX): text for name, text in sources.items()},
        f"{prefix}_example.bin": example,
    }
