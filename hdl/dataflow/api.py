"""Dataflow designs as users make and inspect them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accel.dataflow.network.lowering import network_of
from accel.dataflow.network.nodes import Calculation, Indexed
from accel.dataflow.planning import solver
from accel.dataflow.planning.plan import Plan
from accel.dataflow.planning.stages import Stage
from accel.dataflow.ports import Ports
from accel.dataflow.summary import describe_stage, largest_part
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.hdl.boards.catalogue import load_board
from accel.hdl.synthesis import RESOURCES
from accel.ir.program import Program

if TYPE_CHECKING:
    from amaranth.lib.wiring import Component, Signature

SIMULATED_FAMILY = "xcup"


@dataclass(frozen=True, eq=False, repr=False)
class DataflowDesign:
    """Hardware for one program, in which every kernel is a stage. `design_dataflow` makes one.

    Args:
        program: What it computes.
        plan: Its stages, their lanes and their buffers.
        board: What it was made to fit, if anything.
        replacements: For the stages that users have replaced, what makes their components.
    """

    program: Program
    plan: Plan
    board: Board | None = None
    replacements: dict[str, Callable[[Signature], Component]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<DataflowDesign of {len(self.plan.stages)} stages, {self.interval_cycles:,} cycles a run>"

    @property
    def interval_cycles(self) -> int:
        """From one run to the next, if no port stalls."""
        return self.plan.timing.interval

    @property
    def latency_cycles(self) -> int:
        """From the first beat of an input to the last of an output, when the design was empty."""
        return self.plan.timing.latency

    @property
    def resources(self) -> dict[str, int]:
        """The predicted `luts`, `ffs`, `dsps`, `block_rams` and `memory_bits`."""
        total = self.plan.resources()
        return {name: total[name] for name in RESOURCES}

    @property
    def stages(self) -> list[dict[str, Any]]:
        """Each stage's `name`, `kind`, `lanes`, `cycles`, `latency_cycles`, `resources` and `inputs`."""
        return [describe_stage(self.plan, stage) for stage in self.plan.stages]

    @property
    def ports(self) -> Ports:
        """Its `inputs` and `outputs`, whose `to_beats` and `from_beats` order arrays, and its `states`."""
        return Ports.of(self.plan)

    def component(self) -> Component:
        """Make the whole design.

        Returns:
            An Amaranth component with streams `in_NAME` and `out_NAME`, and the AXI4-Lite port `control`.
        """
        from accel.hdl.dataflow.design import Pipelines

        return Pipelines(self.plan, self.replacements)

    def verilog(self) -> str:
        """Convert the design.

        Returns:
            The module `accel_dataflow`, with AXI4-Stream ports.
        """
        from accel.hdl.dataflow.verilog import convert

        return convert(self.plan, self.replacements)

    def stage(self, name: str) -> Component:
        """Make one stage alone.

        Args:
            name: As in `stages`.

        Returns:
            A component with streams `input0`, `input1` and so on, and `output`.

        Raises:
            InputError: If there is no such stage, or it is a port or a state.
        """
        from accel.hdl.dataflow.design import stage_component

        return stage_component(self.plan, self._named(name))

    def link(self, name: str, number: int = 0) -> Component:
        """Make what lies before one of a stage's inputs alone: its queue, gearbox and window or line buffer.

        Args:
            name: The stage.
            number: Which of its inputs.

        Returns:
            A component with streams `input` and `output`.

        Raises:
            InputError: If there is no such stage or input.
        """
        from accel.hdl.dataflow.stage import Connection

        links = self._named(name).links
        if not 0 <= number < len(links):
            raise InputError(f"'{name}' has {len(links)} input(s), so there is no input {number}")
        return Connection(links[number], self.plan.technology)

    def replacing(self, name: str, make: Callable[[Signature], Component]) -> DataflowDesign:
        """Put your own component in a stage's place, once it has given that stage's results on random beats.

        Predicted cycles and resources stay those of the generated stage.

        Args:
            name: As in `stages`.
            make: Takes the stage's signature and returns a component that has it, as a subclass of
                `wiring.Component` does.

        Returns:
            The design with that component.

        Raises:
            InputError: If there is no such stage, or the component has other ports or gives other results.
        """
        from accel.hdl.dataflow.replacement import check_replacement

        check_replacement(self.plan, self._named(name), make)
        return replace(self, replacements={**self.replacements, name: make})

    def _named(self, name: str) -> Stage:
        stages = {
            each.name: each for each in self.plan.stages if isinstance(each.node, Calculation | Indexed)
        }
        if name not in stages:
            raise InputError(f"there is no stage '{name}' that calculates, only: {', '.join(stages)}")
        return stages[name]


def design_dataflow(
    program: Program, board: str | Path | Board | None = None, *, interval: int | None = None
) -> DataflowDesign:
    """Give each kernel of a program a stage of its own, with lanes and buffers to suit.

    Args:
        program: What `Graph.compile` returns.
        board: A name, a board file or a `Board`. The design is the fastest that fits it. Without one there
            is no limit, and the design has few lanes.
        interval: Ask for the smallest design that takes at most so many cycles a run.

    Returns:
        The design.

    Raises:
        InputError: If no design fits the board, or none is so fast. The message names the stage or buffer.

    Example:
        >>> x = accel.input("x", (64,), accel.Format(8))
        >>> accel.design_dataflow(accel.Graph({"y": x * x}).compile(), "ultra96", interval=16).interval_cycles
        16
    """
    if not isinstance(program, Program):
        raise InputError(
            f"a design is made for a program, not a {type(program).__name__}; compile a graph first"
        )
    if interval is not None and (type(interval) is not int or interval < 1):
        raise InputError(f"an interval is a whole number of cycles from 1 up, not {interval!r}")
    target = None if board is None else load_board(board)
    family, limits = (target.family, target.limits) if target else (SIMULATED_FAMILY, {})
    network = network_of(program)
    if interval:
        plan = solver.smallest(network, family, limits, interval)
    else:
        plan = solver.fastest(network, family, limits) if target else solver.for_simulation(network, family)
    if target:
        _check_fit(plan, target, interval)
    plan.size_buffers()
    if target:
        _check_fit(plan, target, interval)
    return DataflowDesign(program, plan, target)


def _check_fit(plan: Plan, board: Board, interval: int | None) -> None:
    used = plan.resources()
    resource, share = max(board.shares(used).items(), key=lambda item: item[1])
    if share > 1:
        which = f"a design of {interval:,} cycles a run" if interval else "even the slowest design"
        raise InputError(
            f"{which} needs {used[resource]:,} {resource}, and {board.name} has {board.limits[resource]:,}; "
            f"{largest_part(plan, resource)}"
        )
