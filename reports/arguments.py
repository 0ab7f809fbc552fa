"""The program, engine and board that a report or a search is asked about."""

from __future__ import annotations

from pathlib import Path

from accel.engine.config import PRESETS, EngineConfig, load_engine
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.hdl.boards.catalogue import board_names, load_board
from accel.ir.program import Program


def require_work(program: Program, name: str = "the target") -> None:
    if not isinstance(program, Program):
        raise InputError(f"{name} must be a program, not a {type(program).__name__}; compile a graph first")
    if not program.steps:
        raise InputError(f"{name} computes nothing, so there are no cycles to predict")


def paired(
    engine: str | Path | EngineConfig | None, board: str | Path | Board | None
) -> tuple[EngineConfig, Board]:
    """An engine defaults to the board's own. Failing that, either defaults to the other's namesake."""
    namesakes = {name: PRESETS[name] for name in board_names() if name in PRESETS}
    if board is None:
        config = load_engine(engine)
        return config, load_board(next((name for name, each in namesakes.items() if each == config), None))
    board = load_board(board)
    return load_engine(engine or board.engine or namesakes.get(board.name)), board
