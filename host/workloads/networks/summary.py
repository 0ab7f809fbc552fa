"""What `accel import` and `accel run` say: the precision that was chosen, and what became of pictures."""

from __future__ import annotations

from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.targets import Target
from accel.host.targets.running import Results
from accel.ir.program import Program


def precision_summary(target: Target, bits: int, engine: str) -> tuple[dict[str, Any], list[str]]:
    """As JSON keys, and as lines."""
    precision = target.precision
    if precision is None:
        return {"snr_db": None, "eight_bit_share": 0.0, "widened": {}}, []
    snr, widened = precision.snr_db, precision.widened
    keys: dict[str, Any] = {
        "snr_db": None if snr is None else round(snr, 2),
        "eight_bit_share": precision.eight_bit_share,
        "widened": widened,
        "left_out": precision.wild,
    }
    lines = [
        "The model states its own scales. With no samples, its accuracy is not measured."
        if snr is None
        else f"The worst output is {snr:.1f} dB above its error, on {precision.judged} sample(s).",
        f"{precision.eight_bit_share:.0%} of the multiply-adds have two 8-bit operands.",
    ]
    if precision.design.levels:
        lines.append(f"Kept wider than {bits} bits:")
        lines += [f"  {shortened(name)}: {level}" for name, level in widened.items()]
        if others := len(precision.design.levels) - len(widened):
            lines.append(f"  the operands of {others} other operation(s)")
        cycles = [_cycles(each, engine) for each in (target.program, precision.unwidened())]
        keys |= {"cycles": cycles[0], "cycles_unwidened": cycles[1]}
        if cycles[0] and cycles[1]:
            lines.append(
                f"That is {cycles[0]:,} predicted cycles on {engine}, against {cycles[1]:,} without."
            )
    return keys, lines


def _cycles(program: Program | None, engine: str) -> int | None:
    """None for a program that the engine cannot hold."""
    from accel.compiler.image import compile_program
    from accel.engine.config import load_engine
    from accel.timing import predict

    config = load_engine(engine)
    try:
        return predict(compile_program(program, config)).cycles if program else None
    except InputError:
        return None


def pictures_lines(target: Target) -> list[str]:
    """How pictures were prepared, so that no default goes unseen."""
    return [
        f"Pictures for '{shortened(name)}' are {each.preparation}."
        for name, each in target.samples.pictures.items()
    ]


def file_lines(results: Results) -> list[str]:
    """Each row's picture and, if the only result is a vector of scores, its greatest."""
    lines = [f"{row:>5}  {_printable(str(file))}" for row, file in enumerate(results.files)]
    scores, *others = results.outputs.values()
    is_vector = scores.shape[:1] == (len(lines),) and scores[0].squeeze().ndim == 1 and scores.size
    if others or not is_vector:
        return lines
    return [f"{line}  greatest: {row.max():.4g} at {row.argmax()}" for line, row in zip(lines, scores)]


def with_files(results: Results) -> dict[str, np.ndarray]:
    """The outputs and, under a name that none of them has, each row's picture."""
    key = "files"
    while key in results.outputs:
        key += "_"
    return results.outputs | ({key: np.array([str(x) for x in results.files])} if results.files else {})


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def shortened(name: str) -> str:
    """Converters join the names of all the nodes that they fuse."""
    printable = _printable(name)
    return printable if len(printable) <= 60 else f"{printable[:36]}...{printable[-21:]}"
