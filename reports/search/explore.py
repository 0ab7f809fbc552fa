"""The search for the best designs under a board's budget: engines and dataflow, at each precision."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from accel.engine.config import PRESETS, EngineConfig
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.hdl.boards.catalogue import load_board
from accel.ir.program import Program, kernels
from accel.quantisation.ladder import GIVEN, Precision
from accel.reports.arguments import paired, require_work
from accel.reports.energy import EnergyTable, load_energy_table
from accel.reports.resources import predict_resources
from accel.reports.search.advice import NAMES
from accel.reports.search.dataflow import dataflow_designs
from accel.reports.search.designs import Design, Wanted, pareto_front
from accel.reports.search.engines import Candidate, EngineSearch, Form
from accel.reports.search.estimate import Demand
from accel.reports.search.trials import Each, Forms, Trials, cropped, rough_cycles

ROUND = 6
ROUNDS = 14
"""At least so many designs are tried in a round, and more where there would be more rounds than this.

Being independent of the workers, the size of a round gives any count of them one result.
"""

KERNEL_WORK = 400_000
"""Choosing a kernel's tiling takes as long as issuing and playing the commands of so many rough cycles."""
SEARCH_WORK = 780_000_000
FEWEST_DESIGNS, MOST_DESIGNS = 14, 200
"""By default, as many designs are tried as that work allows: some 150 seconds of one core."""

AT_FULL_SIZE = 6
"""Of a cropped search's front, this many of the best are predicted whole, and as many of the others."""

Progress = Callable[[str, int, int, str], None]


def explore(
    programs: Mapping[str, Program],
    board: str | Path | Board | None = None,
    *,
    designs: int | None = None,
    engine: str | Path | EngineConfig | None = None,
    precisions: Mapping[str, Precision] | None = None,
    min_snr: float | None = None,
    goal: str = "latency",
    hardware: str = "engine",
    dataflow: bool = True,
    energy_table: str | Path | Mapping[str, Any] | None = None,
    seed: int = 0,
    workers: int | Each = 0,
    progress: Progress = lambda *_: None,
) -> dict[str, Any]:
    """Search engines, dataflow designs and precisions for the best way to run programs on a board.

    Args:
        programs: The programs by name. A design's cycles and energy are the sums for a run of each, on the
            board's memory.
        board: A board's name, its TOML or Python file, or a `Board`. By default, `de2i150`.
        designs: How many engines to compile for and predict. By default 200, or fewer for large programs.
        engine: The first design, which gives the settings that are not searched and any additions. By
            default, the board's own.
        precisions: What `accel.precisions` gives for the only program, to be tried in its place.
        min_snr: The least `snr_db` of the choice. By default, that of the first precision.
        goal: What the choice has least of: "latency" or "energy".
        hardware: What the choice may be: "engine", "dataflow" or "any".
        dataflow: Whether to try dataflow designs. They are for one program, and take no additions.
        energy_table: A TOML file or a mapping, whose figures replace the default prices of energy.
        seed: Seeds the search's random steps.
        workers: A number of further processes, on Linux, or a cluster's `each`. The result does not depend on
            it.
        progress: Called with a stage's name, the designs done, their total and a note.

    Returns:
        The engines as `designs` and the others as `dataflow`, fastest first, and `choice`: the best, or a
        clearly smaller one within 0.5%. Each has `hardware`, `engine`, `precision`, `snr_db`, `cycles`,
        `targets`, `energy`, `resources`, `size` and `pareto`.

    Raises:
        InputError: If a program computes nothing, or no design that fits the board is what was asked for.

    Example:
        >>> program = accel.load_target("matmul:m=16,n=16,k=64").program
        >>> accel.explore({"product": program}, "icepi_zero", designs=3)["choice"]["hardware"]
        'engine'
    """
    if not programs:
        raise InputError("a search needs at least one program")
    for name, program in programs.items():
        require_work(program, name)
    if precisions and len(programs) > 1:
        raise InputError("precisions are tried for one program at a time")
    start, board = paired(engine, load_board(board))
    table = load_energy_table(energy_table)
    options = dict(precisions or {GIVEN: Precision(next(iter(programs.values())))})
    wanted = _wanted(options, goal, hardware, min_snr)
    forms = {
        name: [each.program] if precisions else list(programs.values()) for name, each in options.items()
    }

    pipelines, note = list[Design](), _why_no_dataflow(dataflow, len(programs), start)
    if not note:
        pipelines, note = _dataflow(options, board, table, progress)
    if hardware == "dataflow" and wanted.choice(pipelines) is None:
        raise InputError(f"there is no dataflow design to choose: {note or 'none is accurate enough'}")

    described = {name: Form(options[name].snr_db, Demand(each)) for name, each in forms.items()}
    search = EngineSearch(board, start, described, wanted, table, seed)
    engines = _engines(search, forms, designs, workers, progress)
    front = pareto_front(design for design in engines + pipelines if design.whole)
    if (choice := wanted.choice(front)) is None:
        raise InputError(search.refusal)

    def row(design: Design) -> dict[str, Any]:
        return _row(design, list(programs), board) | {"pareto": design in front}

    return {
        "choice": row(choice),
        "designs": [row(design) for design in sorted(engines, key=lambda design: design.cycles)],
        "dataflow": [row(design) for design in sorted(pipelines, key=lambda design: design.cycles)],
        "dataflow_note": note,
        "precisions": {name: {"snr_db": x.snr_db, "widened": x.widened or {}} for name, x in options.items()},
        "wanted": dataclasses.asdict(wanted),
        "board": board.figures,
        "basis": dict.fromkeys(("choice", "designs", "dataflow"), "predicted") | {"precisions": "measured"},
    }


def _wanted(options: Mapping[str, Precision], goal: str, hardware: str, min_snr: float | None) -> Wanted:
    scores = [each.snr_db for each in options.values()]
    if None in scores:
        if min_snr is not None:
            raise InputError("accuracy is traded only for a float network with real samples; see --input")
        return Wanted(goal, hardware, None)
    wanted = Wanted(goal, hardware, scores[0] if min_snr is None else min_snr)
    if not any(map(wanted.is_accurate, options.values())):
        best = max(score or 0 for score in scores)
        raise InputError(f"no precision reaches {min_snr:g} dB; the best has {best:.1f}")
    return wanted


def _why_no_dataflow(is_asked: bool, programs: int, engine: EngineConfig) -> str:
    if not is_asked:
        return "they were not asked for"
    if programs > 1:
        return "each runs one program only"
    return "they would lack the engine's additions" if engine.extension else ""


def _dataflow(
    options: Mapping[str, Precision], board: Board, table: EnergyTable, progress: Progress
) -> tuple[list[Design], str]:
    """The designs that fit, or else why none does."""
    found, refusal = list[Design](), ""
    for done, (label, form) in enumerate(options.items()):
        progress("dataflow designs", done, len(options), "")
        try:
            found += dataflow_designs(label, form, board, table, with_slower=not found)
        except InputError as error:
            refusal = refusal or str(error)
    return found, "" if found else refusal


def _engines(
    search: EngineSearch, forms: Forms, count: int | None, workers: int | Each, progress: Progress
) -> list[Design]:
    # Cropping saves little where most of the time goes to choosing tilings.
    cuts = {name: [cropped(each, _planning_work(each)) for each in group] for name, group in forms.items()}
    parts = {name: [part for part, _ in group] for name, group in cuts.items()}
    shares = {name: [share for _, share in group] for name, group in cuts.items()}
    work = sum(rough_cycles(part) + _planning_work(part) for part in next(iter(parts.values())))
    total = count or int(np.clip(SEARCH_WORK / work, FEWEST_DESIGNS, MOST_DESIGNS))
    board, additions = search.board, search.base.own_additions
    if not (candidates := search.starts(total)):
        smallest = predict_resources(PRESETS["tiny"], board.family)
        needs = ", ".join(f"{smallest[name]:,} {NAMES[name]}" for name in board.limits)
        search.refusal = f"{board.name}: no engine fits this budget; the preset tiny takes {needs}"
        return []

    def searched(done: int) -> None:
        progress("engines", len(search.designs) + done, total, "")

    with Trials(parts, additions, workers, search.table) as trials:
        while candidates and len(search.seen) < 2 * total:
            search.designs += search.evaluate(trials, candidates, shares, searched)
            left, is_first = total - len(search.designs), len(search.seen) == len(candidates)
            if not search.designs or left <= 0:
                break
            # Precisions are compared on the best engine early, to steer the search, and again at its end.
            size = min(max(ROUND, total // ROUNDS), left)
            candidates = search.other_precisions() if is_first or left < size + len(forms) else []
            candidates += search.other_strides() if is_first else []
            candidates = list(dict.fromkeys(candidates))[:left] or search.steps(size)

    if cropped_front := _worth_whole(search):
        again = [Candidate(each.precision, each.config) for each in cropped_front if each.config]
        ones = {name: [np.ones(len(each)) for each in group] for name, group in shares.items()}
        with Trials(forms, additions, workers, search.table) as trials:
            whole = search.evaluate(
                trials, again, ones, lambda done: progress("the front at full size", done, len(again), "")
            )
        search.designs = [design for design in search.designs if design not in cropped_front] + whole
    search.refusal = f"no engine that fits {board.name} can run this: {search.refusal}"
    return search.designs


def _planning_work(program: Program) -> int:
    return KERNEL_WORK * sum(1 for _ in kernels(program.steps))


def _worth_whole(search: EngineSearch) -> list[Design]:
    front = [design for design in pareto_front(search.designs) if not design.whole]
    front.sort(key=lambda design: (not search.wanted.is_accurate(design), search.wanted.cost(design)))
    best, others = front[:AT_FULL_SIZE], front[AT_FULL_SIZE:]
    return best + others[:: -(len(others) // AT_FULL_SIZE + 1)]


def _row(design: Design, names: Sequence[str], board: Board) -> dict[str, Any]:
    return {
        "hardware": design.hardware,
        "engine": design.config and dataclasses.asdict(design.config),
        "precision": design.precision,
        "snr_db": design.snr_db,
        "cycles": design.cycles,
        "interval_cycles": design.interval or design.cycles,
        "asked_interval": design.asked_interval,
        "seconds": design.cycles / (board.clock_mhz * 1e6),
        "targets": dict(zip(names, design.by_target)),
        "energy": design.energy,
        "resources": design.resources,
        "size": design.size,
        "cropped": not design.whole,
    }
