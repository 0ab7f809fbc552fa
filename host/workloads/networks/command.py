"""`accel import` and `accel run`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common
from accel.host.cli.options import sharing
from accel.host.workloads.networks.options import PictureOptions

if TYPE_CHECKING:
    from accel.host.targets import Target

REPORT_MACS = 4e9
"""The error report stops adding samples at this many multiply-adds."""

REPORT_SAMPLES = 100


@sharing(PictureOptions)
def import_(
    options: PictureOptions,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The network to import.")],
    output: common.Output,
    calibrate: Annotated[
        Path | None,
        typer.Option(
            help="Real inputs: an array file, or a folder of pictures. A quantised model needs none."
        ),
    ] = None,
    bits: Annotated[int, typer.Option(help="16, or 8 for eight bits wherever the result survives it.")] = 16,
    min_snr: common.MinSnr = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES", help="Cut the model at these tensors, with commas between their names."
        ),
    ] = None,
    backend: Annotated[str | None, typer.Option(help="Also make sure that it loads on this backend.")] = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Turn a network into a fixed-point program, that is right on the samples, or refuse it."""
    from accel.files import refuse_overwriting
    from accel.frontends.formats import read_network
    from accel.host.devices import open_device
    from accel.host.targets.parameters import Listed
    from accel.host.targets.sources.networks import import_network
    from accel.host.targets.sources.programs import save_program
    from accel.host.workloads.networks.summary import pictures_lines, precision_summary

    pictures = options.settings()
    network = read_network(model, Listed(",".join(outputs)).items() if outputs else None)
    refuse_overwriting(output, [*network.files, *([calibrate] if calibrate else []), engine])
    if output.suffix.lower() != ".accel":
        raise InputError(f"{output}: name the output *.accel, so that other commands know it")
    target = import_network(network, calibrate, bits=bits, min_snr=min_snr, seed=seed, pictures=pictures)
    target.require_real_formats("--calibrate")
    if backend:
        with open_device(backend, engine=engine) as device:
            device.load(target.program).close()
    layers, lines = ([], []) if target.seeded else _errors(target)
    precision, summary = precision_summary(target, bits, engine)
    lines += summary + pictures_lines(target)
    save_program(output, target)
    result = {"layers": layers, "bits": bits, "macs": target.program.macs, "output": output, **precision}
    if backend:
        result |= common.ran_on(device, seed)
    common.finish(result, as_json, *lines, f"Wrote {output}: {target.program.macs:,} multiply-adds a run.")


@sharing(PictureOptions)
def run(
    options: PictureOptions,
    name: common.TargetName,
    input_file: common.InputFile = None,
    output: common.OptionalOutput = None,
    errors: Annotated[
        bool, typer.Option("--errors", help="Report each named tensor's error against float.")
    ] = False,
    min_snr: common.MinSnr = None,
    saturate: Annotated[
        bool, typer.Option("--saturate", help="Accept inputs and results far outside the calibrated ranges.")
    ] = False,
    backend: common.Backend = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Run a target on real values, and write its outputs as .npy, or by name as .npz."""
    from accel.engine.config import load_engine
    from accel.files import refuse_overwriting
    from accel.host.devices import open_device
    from accel.host.files.arrays import write_arrays
    from accel.host.targets import load_target
    from accel.host.targets.results import for_results
    from accel.host.targets.running import run_target
    from accel.host.targets.sources.kept import kept_import
    from accel.host.workloads.networks.summary import file_lines, pictures_lines, with_files

    if output and output.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{output}: name the output *.npy, or *.npz for arrays by name")
    pictures = options.settings()
    load = partial(load_target, name, seed=seed, input_file=input_file, min_snr=min_snr, pictures=pictures)
    is_plain = not errors and min_snr is None and pictures is None
    target = kept_import(name, input_file, load) if is_plain and input_file else load()
    config = load_engine(engine)
    target = for_results(target, runs=True).for_engine(config)
    common.note_seeded(target)
    names = [*target.program.results, *target.empty_outputs]
    if output:
        refuse_overwriting(output, [*target.files, engine])
        if len(names) != 1 and output.suffix.lower() == ".npy":
            raise InputError(
                f"{output}: holds one array, but there are {len(names)} outputs; name a .npz file"
            )
    if errors and target.graph is None:
        raise InputError(f"{name}: holds only integers; --errors needs a model's own file or a graph")
    layers, lines = _errors(target) if errors else ([], [])
    with open_device(backend, engine=config) as device:
        results = run_target(target, device, saturate=saturate)
    if output:
        write_arrays(output, with_files(results) if output.suffix.lower() == ".npz" else results.outputs)
    if results.saturated:
        common.note(f"{results.saturated:,} values saturated")
    result: dict[str, Any] = {
        "digest": results.digest,
        "seconds": results.seconds,
        "samples": target.sample_count,
        "saturated": results.saturated,
        **common.ran_on(device, seed),
        "outputs": {name: array.shape for name, array in results.outputs.items()},
    }
    if results.files:
        result["files"] = results.files
        lines += file_lines(results) + pictures_lines(target)
    common.finish(
        result | ({"layers": layers} if errors else {}),
        as_json,
        *lines,
        f"{target.samples.runs:,} run(s) on {device.name} in {results.seconds:.3g} s",
        f"digest {results.digest}",
        *([f"Wrote {output}."] if output else []),
    )


def _errors(target: Target) -> tuple[list[dict[str, Any]], list[str]]:
    """The error report, for JSON and as lines."""
    from accel.host.workloads.networks.summary import shortened

    if target.graph is None:
        return [], []
    most = min(max(int(REPORT_MACS / max(target.program.macs, 1)), 1), REPORT_SAMPLES)
    rows = target.errors(most)
    layers = [
        {"name": row.name, "format": row.format, "snr_db": round(row.snr_db, 2), "saturated": row.saturated}
        for row in rows
    ]
    cells = [(shortened(row.name), row.format, f"{row.snr_db:.1f}", row.saturated) for row in rows]
    table = common.table(("layer", "format", "SNR (dB)", "saturated"), cells)
    return layers, [
        table,
        f"Measured against float on {min(most, target.samples.runs)} of {target.samples.runs:,} sample(s).",
    ]
