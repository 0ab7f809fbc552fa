"""Boards by name or from a file. Each module here that has a `BOARD` adds a name."""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

from accel.engine.config import PRESETS
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.settings import base_named, check_names, reading_toml

DEFAULT_BOARD = "de2i150"

PYTHON_ONLY = ("platform", "litex", "sdram")
"""A platform is code to import, which a file of settings must not be able to name."""


def board_names() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(__path__)]


def load_board(board: str | Path | Board | None = None) -> Board:
    """A board of the catalogue, the `BOARD` of a Python file, or a TOML file of a board's fields."""
    if isinstance(board, Board):
        return board
    if not isinstance(board, str | Path | None):
        raise InputError(f"a board is a name, a file or an accel.Board, not a {type(board).__name__}")
    name = str(board or DEFAULT_BOARD)
    for module in board_names():
        if re.sub("[-_]", "", name.lower()) == module.replace("_", ""):
            return importlib.import_module(f"{__name__}.{module}").BOARD
    if name.lower().startswith("litex:"):
        if known := litex_board(name.partition(":")[2]):
            return known
        raise InputError(f"{name}: its budget is not known; describe it in a board file, as for `arty`")
    path = Path(name)
    if not path.is_file():
        raise InputError(f"{name}: not a board file, nor one of the boards {', '.join(board_names())}")
    return _from_python(path) if path.suffix.lower() == ".py" else _from_toml(path)


def litex_board(target: str) -> Board | None:
    """The board of the catalogue that is this target of litex-boards."""
    return next((each for each in map(load_board, board_names()) if target and each.litex == target), None)


def _from_python(path: Path) -> Board:
    try:
        board = runpy.run_path(str(path)).get("BOARD")
    except Exception as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from None
    if not isinstance(board, Board):
        raise InputError(f"{path}: must set BOARD to an accel.Board")
    return board


def _from_toml(path: Path) -> Board:
    """The file may change the budget of its `base`, so it does not inherit that board's engine."""
    with reading_toml(path) as settings:
        base = settings.pop("base", None)
        check_names(settings, Board)
        for name in PYTHON_ONLY:
            if name in settings:
                raise InputError(f"{name} can be set only in a .py file; here, name a board as base")
        engine = base_named(settings["engine"], PRESETS, "engine") if "engine" in settings else None
        settings = {"name": path.stem, **settings, "engine": engine}
        if base is None:
            return Board(**settings)
        return dataclasses.replace(base_named(base, {x: load_board(x) for x in board_names()}), **settings)
