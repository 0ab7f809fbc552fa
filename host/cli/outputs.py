"""Every command holds its outputs while it runs, so that a second run cannot replace them unseen."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import typer

OUTPUT_PARAMETERS = ("output", "outputs", "picture", "confidence", "profile", "waves")
"""What commands call the paths, or lists of paths, that they write."""


def claim_outputs(app: typer.Typer) -> None:
    """Make each command of an application, and of its groups, claim its outputs before it starts."""
    for command in app.registered_commands:
        if command.callback and not hasattr(command.callback, "claims_outputs"):
            command.callback = _claiming_first(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            claim_outputs(group.typer_instance)


def _claiming_first(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        from accel.files import claiming

        with ExitStack() as stack:
            for name in OUTPUT_PARAMETERS:
                given = arguments.get(name)
                for path in given if isinstance(given, list) else [given]:
                    if isinstance(path, Path):
                        stack.enter_context(claiming(path))
            return command(**arguments)

    run.claims_outputs = True  # type: ignore[attr-defined]
    return run
