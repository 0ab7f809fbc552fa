"""`accel synth` and `accel disassemble`: what the engine costs, and what it is told."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from accel.host.cli import common


def synth(
    family: Annotated[str, typer.Option(help="ecp5, xc7, xcup or cyclonev.")] = "ecp5",
    engine: common.Engine = common.DEFAULT_ENGINE,
    as_json: common.Json = False,
) -> None:
    """Synthesise the engine with Yosys and show its area by block."""
    from accel.engine.config import load_engine
    from accel.hdl.synthesis import RESOURCES, synthesise

    config = load_engine(engine)
    common.note("Synthesising with Yosys, which takes a minute or two ...")
    blocks = synthesise(config, family.lower())
    total = {name: sum(block[name] for block in blocks.values()) for name in RESOURCES}
    rows = [[name, *block.values()] for name, block in (blocks | {"total": total}).items()]
    result = {"family": family.lower(), "resources": total, "blocks": blocks, **common.provenance(config)}
    common.finish(result, as_json, common.table(["block", *RESOURCES], rows))


def disassemble(
    name: common.TargetName,
    input_file: common.InputFile = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    schedule: Annotated[
        bool, typer.Option("--schedule", help="List how each kernel is tiled, in place of the commands.")
    ] = False,
    as_json: common.Json = False,
) -> None:
    """Compile a target for the engine and list its commands."""
    from accel.compiler.image import compile_program
    from accel.engine import disassemble as listing
    from accel.engine.config import load_engine
    from accel.host.targets import load_target

    config = load_engine(engine)
    target = load_target(name, seed=seed, input_file=input_file).for_engine(config)
    image = compile_program(target.program, config)
    lines = list(listing.disassemble(config, image.code, image.code_address))
    # Only the JSON has the design hash, which takes seconds for a new engine.
    origin = common.provenance(config, seed) if as_json else {}
    if schedule:
        entries = [{"rewrites": image.schedule["rewrites"]}, *image.schedule["kernels"]]
        common.finish({"schedule": image.schedule, **origin}, as_json, *map(json.dumps, entries))
    else:
        common.finish({"words": len(image.code), "listing": lines, **origin}, as_json, *lines)
