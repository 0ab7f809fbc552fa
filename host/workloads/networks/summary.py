"""What `accel import` says about the precision that it chose."""

from __future__ import annotations

from typing import Any

from accel.compiler.image import compile_program
from accel.engine.config import load_engine
from accel.errors import InputError
from accel.host.targets import Target
from accel.ir.program import Program
from accel.timing import predict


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
    config = load_engine(engine)
    try:
        return predict(compile_program(program, config)).cycles if program else None
    except InputError:
        return None


def shortened(name: str) -> str:
    """Converters join the names of all the nodes that they fuse."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in name)
    return printable if len(printable) <= 60 else f"{printable[:36]}...{printable[-21:]}"
