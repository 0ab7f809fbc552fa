"""`accel verilog` and `accel compile`: the core and its programs, for use without Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.hdl.export.render import Files
    from accel.hdl.export.vectors import Vectors
    from accel.host.targets import Target

DEFAULT_VECTORS = "isa-step:inputs=12,units=12,batch=20"

Folder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write into.")]
MaxBurst = Annotated[
    int | None, typer.Option(help="The longest AXI burst, in beats, if not the engine's. Zynq-7000 takes 16.")
]
Prefix = Annotated[
    str, typer.Option(help="What the names begin with, so that several exports can be joined.")
]


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[str | Path]) -> None:
    from accel.files import refuse_overwriting

    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file; name a folder to write into")
    for name in names:
        refuse_overwriting(folder / name, inputs)
        if (folder / name).is_dir():
            raise InputError(f"{folder / name}: is a folder; choose another output path")


def write_folder(folder: Path, files: Files, inputs: Iterable[str | Path]) -> list[Path]:
    """No file is replaced until all have been written. One that is already right is left alone."""
    from contextlib import ExitStack

    from accel.files import replacing

    contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
    changed = {
        name: content
        for name, content in contents.items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != content
    }
    check_folder(folder, changed, list(inputs))
    with ExitStack() as stack:
        for name, content in changed.items():
            stack.enter_context(replacing(folder / name)).write_bytes(content)
    return [folder / name for name in files]


def vectors_of(target: Target, config: EngineConfig) -> Vectors:
    """Compile a target, and find what one run gives on NumPy."""
    from accel.compiler.image import compile_program
    from accel.hdl.export.vectors import Vectors
    from accel.host.crosscheck import Outcome, weaknesses
    from accel.host.devices import open_device
    from accel.host.devices.engine.driver import SETTLING_CYCLES, TIMEOUT_FACTOR

    program = target.program
    image = compile_program(program, config)
    with open_device("numpy").load(program) as session:
        session.saturate = target.seeded
        for name, values in target.inputs.items():
            session.write(name, values)
        inputs, before = (
            {name: session.download(name) for name in program.named("input")},
            session.saturations,
        )
        session.run()
        outcome = Outcome.of(session)
    for warning in weaknesses(target, outcome):
        common.note(f"warning: {warning}")
    limit = int(TIMEOUT_FACTOR * image.cycles) + SETTLING_CYCLES
    return Vectors(program, image, inputs, outcome.arrays, outcome.saturations - before, limit)


Exported = tuple["Files", dict[str, object], str]
"""The files to write, further keys for the JSON, and a last line for the terminal."""


def _core(vectors: Vectors, prefix: str) -> Exported:
    """Write the engine as a Verilog core, with a C header, a register page and a testbench for TARGET."""
    from accel.hdl.export.core import core_files
    from accel.hdl.export.vectors import testbench_files

    files = core_files(vectors.image.config, prefix) | testbench_files(vectors, prefix)
    hint = f"to test it there: iverilog -o testbench {prefix}_testbench.v {prefix}_engine.v && vvp testbench"
    return files, {"testbench": f"{prefix}_testbench"}, hint


def _driver(vectors: Vectors, prefix: str) -> Exported:
    """Write a target's memory image and a C driver for it."""
    from accel.hdl.export.driver import driver_files

    size = vectors.image.size
    hint = f"the program needs {size:,} bytes of the engine's memory"
    return driver_files(vectors, prefix), {"image_bytes": size}, hint


def _command(export: Callable[[Vectors, str], Exported], default_target: Any = ...) -> Callable[..., None]:
    """Without a `default_target`, the user must name one."""

    def command(
        output: Folder,
        name: common.TargetName = default_target,
        input_file: common.InputFile = None,
        engine: common.Engine = common.DEFAULT_ENGINE,
        max_burst: MaxBurst = None,
        prefix: Prefix = "accel",
        min_snr: common.MinSnr = None,
        seed: common.Seed = 0,
        as_json: common.Json = False,
    ) -> None:
        from accel.engine.config import load_engine
        from accel.hdl.export.readable import check_prefix
        from accel.host.targets import load_target
        from accel.host.targets.results import for_results

        config = load_engine(engine)
        config = config if max_burst is None else config.replace(max_burst=max_burst)
        check_prefix(prefix)
        check_folder(output, [], [])
        target = load_target(name, seed=seed, input_file=input_file, min_snr=min_snr)
        if export is _driver:
            target = for_results(target, runs=False)
        files, keys, hint = export(vectors_of(target.for_engine(config), config), prefix)
        paths = write_folder(output, files, [engine, *target.files])
        result = {"top": f"{prefix}_engine", "files": paths, **keys, **common.provenance(config, seed)}
        common.finish(result, as_json, *(f"wrote {path}" for path in paths), hint)

    command.__doc__ = export.__doc__
    return command


verilog = _command(_core, DEFAULT_VECTORS)
compile_ = _command(_driver)
