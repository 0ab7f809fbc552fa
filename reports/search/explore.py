"""The search for the best engines under a board's budget.

It starts from every shape that fits, each with buffers that do, and then takes random steps from
the designs on the Pareto front. Every design is compiled for and run through the timing model.
"""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accel.engine.config import PRESETS, EngineConfig
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.hdl.boards.catalogue import load_board
from accel.ir.placement import ceil_div
from accel.ir.program import Program
from accel.reports.arguments import paired, require_work
from accel.reports.resources import predict_resources
from accel.reports.search import space
from accel.reports.search.advice import NAMES
from accel.reports.search.trials import Each, Trials, cropped
from accel.reports.system import memory_model

ROUND = 16
"""Designs tried before the front is found again. Being fixed, it gives any count of workers one result."""
TRIES = 50
"""Random steps for each design wanted, after which the space counts as exhausted."""
CLOSE = 0.005
"""Designs whose cycles differ by less than this count as equally fast."""
GROWTH = tuple(2 ** (step / 2) for step in range(8, -9, -1))
"""The factors by which a shape's buffers are scaled until they fit. Small arrays start further down."""

Progress = Callable[[str, int, int, str], None]


@dataclass(eq=False)
class Design:
    """`size` is the mean share that it takes of the board's limits. `whole` says that nothing was cropped."""

    config: EngineConfig
    resources: dict[str, int]
    size: float
    by_target: list[int]
    whole: bool

    @property
    def cycles(self) -> int:
        return sum(self.by_target)


def pareto_front(designs: Sequence[Design]) -> list[Design]:
    """The designs that no other beats in both size and cycles, smallest first."""
    front: list[Design] = []
    for design in sorted(designs, key=lambda design: (design.size, design.cycles)):
        if not front or design.cycles < front[-1].cycles:
            front.append(design)
    return front


class _Search:
    def __init__(self, board: Board, base: EngineConfig, seed: int) -> None:
        self.board, self.random = board, np.random.default_rng(seed)
        self.base = board.suited(base)
        self.designs: list[Design] = []
        self.seen: set[EngineConfig] = set()
        self.refusal = ""

    def fits(self, config: EngineConfig) -> bool:
        return not self.board.exceeded(config, predict_resources(config, self.board.family))

    def starts(self, count: int) -> list[EngineConfig]:
        """The presets that fit, then shapes from the largest down, ever more thinly if there are too many."""
        presets = [self.board.suited(each) for each in (self.base, *PRESETS.values())]
        shapes = []
        for shape in space.shapes(self.base):
            most = max(GROWTH[0] * (shape.multipliers / PRESETS["large"].multipliers) ** 2, 1)
            sizes = [space.scaled(shape, space.EVERY_BUFFER, factor) for factor in GROWTH if factor <= most]
            if sizes[-1] and self.fits(sizes[-1]):
                shapes.append(next(each for each in sizes if each and self.fits(each)))
        shapes.sort(key=lambda each: (each.multipliers, each.port_bits, each.lanes), reverse=True)
        # A third of the designs are shapes. The cube keeps the largest ones together, and thins out the rest.
        wanted = min(len(shapes), ceil_div(count, 3))
        skipped = (np.linspace(0, 1, wanted) ** 3 * (len(shapes) - wanted)).astype(int)
        chosen = [shapes[place] for place in np.arange(wanted) + skipped]
        return list(dict.fromkeys([*filter(self.fits, presets), *chosen]))[:count]

    def steps(self, count: int) -> list[EngineConfig]:
        """New designs near the front, half of them near its fastest."""
        front, found = pareto_front(self.designs), dict[EngineConfig, None]()
        for _ in range(TRIES * count):
            parent = front[-1 if self.random.random() < 0.5 else self.random.integers(len(front))]
            config = space.neighbour(parent.config, self.random)
            if config and config not in self.seen and self.fits(config):
                found[config] = None
            if len(found) == count:
                break
        return list(found)

    def evaluate(
        self,
        trials: Trials,
        configs: list[EngineConfig],
        shares: list[np.ndarray],
        report: Callable[[int], None],
    ) -> list[Design]:
        self.seen.update(configs)
        designs, whole = [], all((each == 1).all() for each in shares)
        for config, trial in zip(
            configs, trials.run((each, memory_model(self.board, each)) for each in configs)
        ):
            if isinstance(trial, str):
                self.refusal = trial
                continue
            resources = predict_resources(config, self.board.family)
            size = statistics.fmean(self.board.shares(resources).values())
            cycles = [round((each / share).sum()) for each, share in zip(trial, shares)]
            designs.append(Design(config, resources, size, cycles, whole))
            report(len(designs))
        return designs


def explore(
    programs: Mapping[str, Program],
    board: str | Path | Board | None = None,
    *,
    designs: int = 200,
    engine: str | Path | EngineConfig | None = None,
    seed: int = 0,
    workers: int | Each = 0,
    progress: Progress = lambda *_: None,
) -> dict[str, Any]:
    """Search array shapes, lanes, buffers and ports for the engine that runs programs fastest on a board.

    Args:
        programs: The programs by name. Designs are ranked by the sum of their cycles on the board's memory.
        board: A board's name, its TOML or Python file, or a `Board`. By default, `de2i150`.
        designs: How many designs to compile for and predict.
        engine: The first design, which gives the settings that are not searched. By default, the board's own.
        seed: Seeds the search's random steps.
        workers: A number of further processes, on Linux, or a cluster's `each`. The result does not depend on
            it.
        progress: Called with a stage's name, the designs done, their total and a note.

    Returns:
        `designs`, fastest first, and `choice`, the smallest within 0.5% of the fastest. Each has `engine`,
        `cycles`, `targets`, `resources`, `size` and `pareto`.

    Raises:
        InputError: If a program computes nothing, or no engine that fits the board can run them all.

    Example:
        >>> program = accel.load_target("matmul:m=16,n=16,k=64").program
        >>> accel.explore({"product": program}, "icepi_zero", designs=3)["choice"]["engine"]["rows"]
        4
    """
    for name, program in programs.items():
        require_work(program, name)
    start, board = paired(engine, load_board(board))
    search = _Search(board, start, seed)
    parts, shares = map(list, zip(*map(cropped, programs.values())))
    if not (configs := search.starts(designs)):
        smallest = predict_resources(PRESETS["tiny"], board.family)
        needs = ", ".join(f"{smallest[name]:,} {NAMES[name]}" for name in board.limits)
        raise InputError(f"{board.name}: no engine fits this budget; the preset tiny takes {needs}")

    def searched(done: int) -> None:
        progress("designs", len(search.designs) + done, designs, "")

    with Trials(parts, start.own_additions, workers) as trials:
        while configs and len(search.seen) < 2 * designs:
            search.designs += search.evaluate(trials, configs, shares, searched)
            if not search.designs:
                raise InputError(f"no engine that fits {board.name} can run this: {search.refusal}")
            configs = search.steps(min(ROUND, designs - len(search.designs)))

    front = pareto_front(search.designs)
    if not front[0].whole:
        configs = [design.config for design in front]
        with Trials(list(programs.values()), start.own_additions, workers) as trials:
            ones = [np.ones(len(each)) for each in shares]
            whole = search.evaluate(
                trials, configs, ones, lambda done: progress("the front at full size", done, len(configs), "")
            )
        if not whole:
            raise InputError(f"no engine that fits {board.name} can run this: {search.refusal}")
        search.designs = [design for design in search.designs if design not in front] + whole
        front = pareto_front(whole)
    choice = next(design for design in front if design.cycles <= front[-1].cycles * (1 + CLOSE))

    def row(design: Design) -> dict[str, Any]:
        return {
            "engine": dataclasses.asdict(design.config),
            "cycles": design.cycles,
            "seconds": design.cycles / (board.clock_mhz * 1e6),
            "targets": dict(zip(programs, design.by_target)),
            "resources": design.resources,
            "size": design.size,
            "pareto": design in front,
            "cropped": not design.whole,
        }

    return {
        "choice": row(choice),
        "designs": [row(design) for design in sorted(search.designs, key=lambda design: design.cycles)],
        "board": board.figures,
        "basis": {"choice": "predicted", "designs": "predicted"},
    }
