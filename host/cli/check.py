"""`accel check` and `accel sim`: the same bits on every backend, and where the engine's cycles go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common

if TYPE_CHECKING:
    from accel.host.crosscheck import Outcome
    from accel.host.devices import KernelProfile
    from accel.host.targets import Target


def _verdict(target: Target, outcomes: dict[str, Outcome]) -> tuple[dict[str, Any], list[str]]:
    from accel.host.crosscheck import describe, first_difference, weaknesses

    difference, reference = first_difference(outcomes), next(iter(outcomes.values()))
    warnings = weaknesses(target, reference)
    result = {
        "identical": difference is None,
        "digest": reference.digest,
        "saturations": reference.saturations,
        "warnings": warnings,
    }
    for warning in warnings:
        common.note(f"warning: {warning}")
    if difference:
        return result | {"first_difference": difference}, [describe(difference)]
    return result, [f"identical on {', '.join(outcomes)} (digest {reference.digest[:16]})"]


def check(
    name: common.TargetName,
    backends: Annotated[str, typer.Option(help="Two or more, joined by commas.")] = "numpy,opencl,rtl",
    input_file: common.InputFile = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Run a target on several backends and compare every bit."""
    from contextlib import ExitStack

    from accel.engine.config import load_engine
    from accel.host.crosscheck import run_once
    from accel.host.devices import open_device
    from accel.host.devices.names import compared_backends
    from accel.host.targets import load_target

    chosen = compared_backends(backends, "--backends")
    config = load_engine(engine)
    target = load_target(name, seed=seed, input_file=input_file).for_engine(config)
    common.note_seeded(target)
    with ExitStack() as stack:
        devices = {backend: stack.enter_context(open_device(backend, engine=config)) for backend in chosen}
        outcomes = {backend: run_once(device, target)[0] for backend, device in devices.items()}
    result, lines = _verdict(target, outcomes)
    digests = {backend: outcome.digest for backend, outcome in outcomes.items()}
    record = {"seed": seed} | common.engine_provenance(devices.values(), seed)
    common.finish(result | {"backends": digests, **record}, as_json, *lines)
    raise typer.Exit(0 if result["identical"] else 1)


def _cycles(profile: Sequence[KernelProfile], target: Target, multipliers: int, total: int) -> dict[str, Any]:
    """The run's figures and each layer's, under the keys that a report predicts them by."""
    from accel.ir.program import kernels as kernels_of
    from accel.reports.layers import layer_of

    def figures(kernels: Sequence[KernelProfile], cycles: int) -> dict[str, Any]:
        macs = sum(round(kernel.macs * target.useful.get(kernel.name, 1)) for kernel in kernels)
        causes = kernels[0].stalls if kernels else {}
        return {
            "cycles": cycles,
            "macs": macs,
            "utilization": macs / (multipliers * max(cycles, 1)),
            "stalls": {cause: sum(kernel.stalls[cause] for kernel in kernels) for cause in causes},
        }

    labels = (layer_of(kernel).label for kernel, _ in kernels_of(target.program.steps))
    layers = [
        {"name": kernel.name, "label": label} | figures([kernel], kernel.cycles or 0)
        for kernel, label in zip(profile, labels, strict=True)
    ]
    return figures(profile, total) | {"multipliers": multipliers, "peak_macs": multipliers, "layers": layers}


def cycle_table(result: Mapping[str, Any]) -> str:
    """Where the cycles of each layer go, whether simulated or predicted."""
    from accel.reports.output.text import layer_title, slowest

    layers = result["layers"]
    shown = {f"{number:>{len(str(len(layers)))}} {layer_title(row)}": row for number, row in slowest(layers)}
    rows = [
        [title, row["cycles"], row["macs"], f"{row['utilization']:.1%}", *row["stalls"].values()]
        for title, row in (shown | {"total": result}).items()
    ]
    heading = "layer" if len(shown) == len(layers) else f"the slowest of {len(layers)} layers"
    causes = [f"on {cause}" for cause in result["stalls"]]
    return common.table([heading, "cycles", "multiply-adds", "utilisation", *causes], rows)


def sim(
    name: common.TargetName,
    input_file: common.InputFile = None,
    waves: Annotated[Path | None, typer.Option(help="Write every signal to this .fst file.")] = None,
    latency: Annotated[int | None, typer.Option(help="The memory's, in cycles. Default: 20.")] = None,
    bandwidth: Annotated[
        float | None, typer.Option(help="The memory's, in port words a cycle. Default: 1.")
    ] = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Simulate a target on the engine's RTL, compare it with NumPy and count its cycles."""
    from accel.engine.config import load_engine
    from accel.host.crosscheck import run_once
    from accel.host.devices import open_device
    from accel.host.devices.engine.simulated import simulated_engine
    from accel.host.targets import load_target
    from accel.sim.simulator import memory_model

    memory = memory_model(latency, bandwidth)
    if waves and waves.suffix.lower() != ".fst":
        raise InputError(f"{waves}: waveforms are written as FST, so the name must end in .fst")
    config = load_engine(engine)
    target = load_target(name, seed=seed, input_file=input_file).for_engine(config)
    common.note_seeded(target)
    with simulated_engine(config, waves, memory) as device:
        simulated, profile = run_once(device, target, whole=True)
    result, lines = _verdict(target, {"numpy": run_once(open_device("numpy"), target)[0], "rtl": simulated})
    result |= _cycles(profile, target, config.multipliers, device.cycles)
    rate = device.cycles / device.seconds
    common.finish(
        result
        | {"cycles_per_second": rate, "latency": memory.latency, "bandwidth": memory.words_per_cycle}
        | common.provenance(config, seed),
        as_json,
        cycle_table(result),
        f"simulated {config.rows} x {config.columns} multipliers at {rate:,.0f} cycles a second",
        *lines,
    )
    raise typer.Exit(0 if result["identical"] else 1)
