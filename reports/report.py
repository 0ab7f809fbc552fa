"""A program's performance on one engine and board, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel.compiler.image import Image, compile_program
from accel.engine.commands import WORD_BYTES, Unit
from accel.engine.config import EngineConfig
from accel.engine.registers import Activity
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.ir.program import Program, kernels
from accel.quantisation.ladder import GIVEN, in_bytes
from accel.quantisation.result import Quantised
from accel.reports.arguments import paired, require_work
from accel.reports.energy import load_energy_table
from accel.reports.energy.engine import engine_bill
from accel.reports.layers import layer_of
from accel.reports.resources import predict_blocks, predict_resources
from accel.reports.search import advice
from accel.reports.search.trials import Job, Trials, cropped
from accel.reports.system import memory_model, system_times
from accel.timing import MemoryModel, Prediction, predict
from accel.timing.prediction import TRAFFIC
from accel.timing.usage import buffer_words

STALLS = [activity.name.lower() for activity in Activity if activity is not Activity.ARRAY]
PREDICTED = (
    "cycles",
    "utilization",
    "stalls",
    "busy",
    "traffic",
    "layers",
    "timeline",
    "resources",
    "system",
    "changes",
    "per_second",
    "energy",
    "kinds",
)


def performance_report(
    program: Program,
    engine: str | Path | EngineConfig | None = None,
    board: str | Path | Board | None = None,
    *,
    useful: Mapping[str, float] | None = None,
    precision: Quantised | None = None,
    advise: bool = True,
    host_seconds: float | None = None,
    prepare_seconds: float | None = None,
    energy_table: str | Path | Mapping[str, Any] | None = None,
    samples: int = 1,
    workers: int = 0,
) -> dict[str, Any]:
    """Predict a program's cycles, resources and speed-up on an engine and a board, without RTL.

    Args:
        program: A compiled graph, or a target's `program`.
        engine: A preset's name, a TOML file or a configuration. By default, the board's own.
        board: A board's name, its TOML or Python file, or a `Board`. By default, the engine's namesake, or
            else `de2i150`.
        useful: A target's `useful`: by kernel, the share of its multiply-adds that count towards utilisation.
        precision: A target's `precision`, with which the advice can try a network at 8 bits.
        advise: Also predict a batch, and each doubling of a part of the engine, to say what would help most.
        host_seconds: The host's measured time for a run without the engine, in place of the board's assumed
            rate.
        prepare_seconds: Likewise, its time to prepare a run's inputs.
        energy_table: A TOML file or a mapping, whose figures replace the default prices of energy.
        samples: How many samples a run of the program takes.
        workers: Further processes for the advice, on Linux.

    Returns:
        What `accel report --json` predicts, as plain data. `summary` is a sentence on what limits the design.
        `cycles` are those of the simulated memory, as `accel sim` counts them; `system` has the board's.
        `per_second` counts samples, and `energy` is the joules of one.

    Raises:
        InputError: If the program computes nothing or does not fit the engine's memory, or if the engine, the
            board or a time cannot be used.

    Example:
        >>> program = accel.load_target("matmul:m=16,n=16,k=64").program
        >>> report = accel.performance_report(program, "tiny", advise=False)
        >>> report["macs"], report["limit"]
        (16384, 'port')
    """
    require_work(program)
    config, board = paired(engine, board)
    table = load_energy_table(energy_table)
    if type(samples) is not int or samples < 1:
        raise InputError(f"samples must be a whole number from 1 up, not {samples!r}")
    tried = advice.Advice(program, config, in_bytes(precision), samples) if advise else None
    image, prediction, on_board, changes = _predicted(program, config, board, tried, workers)

    layers = _layers(program, config, prediction, useful or {})
    total = _figures(config, sum(layer["macs"] for layer in layers), prediction, slice(None))
    limit, sentence = advice.limit(config, total["busy"], total["utilization"])
    sentence += f"; {advice.recommendation(changes, board)}." if advise else "."
    resources = predict_resources(config, board.family)
    if exceeds := board.exceeded(config, resources):
        sentence += f" This engine {advice.excess(exceeds, board)}."
    system = system_times(
        program, board, on_board, host_seconds=host_seconds, prepare_seconds=prepare_seconds
    )
    if (stage := system["limit"]) != "engine":
        share = system["stages"][stage] / system["seconds"]
        sentence += f" On {board.name}, the {stage} takes longer than the engine: {share:.0%} of a run."
    seconds, bill = system["stages"]["engine"], engine_bill(image, prediction.events, table)
    for layer, joules in zip(layers, bill.by_layer.tolist()):
        layer["energy"] = (
            joules + table.static_watts * seconds * layer["cycles"] / total["cycles"]
        ) / samples
    by_kind = _by_kind(layers, config)
    return total | {
        **bill.figures(seconds, samples),
        "samples": samples,
        "per_second": samples / seconds,
        "kinds": {row["kind"]: row["cycles"] for row in by_kind},
        "by_kind": by_kind,
        "summary": sentence,
        "limit": limit,
        "changes": changes,
        "changes_cropped": bool(tried and tried.is_cropped),
        "multipliers": config.multipliers,
        "peak_macs": config.multipliers,
        "layers": layers,
        "resources": resources,
        "blocks": predict_blocks(config, board.family),
        "exceeds": exceeds,
        "system": system,
        "timeline": {unit.name.lower(): prediction.timeline[:, unit].round(3).tolist() for unit in Unit},
        "played": prediction.played,
        "memory_used": image.size,
        "engine": dataclasses.asdict(config),
        "board": board.figures,
        "basis": dict.fromkeys(PREDICTED, "predicted"),
    }


def _predicted(
    program: Program, config: EngineConfig, board: Board, tried: advice.Advice | None, workers: int
) -> tuple[Image, Prediction, int, list[dict[str, Any]]]:
    """The image, its prediction, its cycles on the board's memory and the changes, which workers try."""
    memory, jobs = memory_model(board, config), tried.jobs if tried else []
    # A small program compiles so quickly that a worker can predict it on the board's memory meanwhile.
    is_small = cropped(program)[0] is program
    for_worker = [Job(GIVEN, config, memory)] if workers and is_small and memory != MemoryModel() else []
    if workers > 1 and not is_small:
        # The whole program takes longer than all the trials, so it keeps a core.
        workers -= 1
    forms = tried.forms if tried else {GIVEN: [program]}
    with Trials(forms, config.own_additions, min(workers, len(for_worker) + len(jobs))) as trials:
        results = trials.run([*for_worker, *jobs])
        image = compile_program(program, config)
        prediction = predict(image)
        if for_worker:
            trial = next(results)
            assert not isinstance(trial, str), "it has just compiled here"
            on_board = int(trial[0].cycles.sum())
        else:
            on_board = (prediction if memory == MemoryModel() else predict(image, memory)).cycles
        changes = tried.ranked(results, prediction.causes.sum(1), board) if tried else []
    return image, prediction, on_board, changes


def _figures(config: EngineConfig, macs: int, prediction: Prediction, rows: slice) -> dict[str, Any]:
    causes, units = prediction.causes[rows].sum(0).tolist(), prediction.busy[rows].sum(0)
    traffic = dict(zip(TRAFFIC, prediction.traffic[rows].sum(0).tolist()))
    cycles = max(sum(causes), 1)
    working = {
        "array": causes[Activity.ARRAY],
        "lanes": float(units[Unit.LANES]),
        "port": sum(traffic.values()) / config.port_bytes,
        "dispatcher": traffic["commands"] / WORD_BYTES,
    }
    return {
        "cycles": sum(causes),
        "macs": macs,
        "utilization": macs / (config.multipliers * cycles),
        "stalls": dict(zip(STALLS, causes[1:])),
        "busy": {part: min(count / cycles, 1.0) for part, count in working.items()},
        "traffic": traffic,
        "buffers": dict(zip(buffer_words(config), prediction.buffers[rows].max(0).tolist())),
    }


def _layers(
    program: Program, config: EngineConfig, prediction: Prediction, useful: Mapping[str, float]
) -> list[dict[str, Any]]:
    layers = []
    for place, (kernel, times) in enumerate(kernels(program.steps)):
        macs = round(kernel.macs * times * useful.get(kernel.name, 1))
        layer = layer_of(kernel)
        names = {"label": layer.label, "name": kernel.name, "kind": layer.kind}
        layers.append(names | _figures(config, macs, prediction, slice(place, place + 1)))
    return layers


def _by_kind(layers: list[dict[str, Any]], config: EngineConfig) -> list[dict[str, Any]]:
    """The sums over the layers of each kind, the slowest first."""
    rows = []
    for kind in dict.fromkeys(layer["kind"] for layer in layers):
        own = [layer for layer in layers if layer["kind"] == kind]
        row = {name: sum(layer[name] for layer in own) for name in ("cycles", "macs", "energy")}
        stalls = {cause: sum(layer["stalls"][cause] for layer in own) for cause in own[0]["stalls"]}
        utilization = row["macs"] / (config.multipliers * max(row["cycles"], 1))
        rows.append({"kind": kind, "layers": len(own), **row, "utilization": utilization, "stalls": stalls})
    return sorted(rows, key=lambda row: -row["cycles"])
