"""Options convert to what Typer alone makes of them, and fail with its messages."""

from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from accel.host.cli.values import convert_plainly


def show(
    paths: list[Path],
    count: Annotated[int, typer.Option(min=1, max=9)] = 2,
    share: float | None = None,
    name: str = "x",
    old: Annotated[Path | None, typer.Option(exists=True)] = None,
    loud: bool = False,
):
    print(repr((paths, count, share, name, old, loud)))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--help",
        "a b --loud --name=",
        *(f"a --count={count}" for count in ("0", "9", "10", "03", "1.0", "1_0", "x", "-1")),
        *(f"a --share={share}" for share in ("2", "-0.25", "1e3", "nan", ".5", "")),
        "a --old=.",
        "a --old=missing",
    ],
)
def test_as_typer_does(line):
    plain, own = typer.Typer(), typer.Typer()
    for app in (plain, own):
        app.command()(show)
    convert_plainly(own)
    right, found = (CliRunner().invoke(app, line) for app in (plain, own))
    assert (found.exit_code, found.output) == (right.exit_code, right.output)
