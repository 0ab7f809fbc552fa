"""One kernel for routines that differ only in the numbers that they compute with.

A network's layers often have one shape, and scales of their own. Compiling takes most of a first call, and a
number that is an argument costs a graphics processor no more than one in the code.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from accel.opencl.source import Routine

MOST_NUMBERS = 32
"""Arguments of a kernel, beside its buffers."""

_VALUE_LINE = re.compile(r"(?m)^ *(?:int|uint|long) v\d+ = .*$")
_NUMBER = re.compile(r"(?<![\w.])(?<![/%] )(-?(?:1?\d{1,9}|\d+[UL]))\b")
"""One whose type is sure. Divisors stay in the code, where compilers turn them into products."""
_WITHOUT_NUMBERS = str.maketrans("", "", "-0123456789")
_KINDS = {"U": "uint", "L": "long"}


@dataclass(frozen=True)
class Shared:
    """A routine that reads the arguments `number0` and so on. `users` has them for each routine's place."""

    routine: Routine
    users: dict[int, tuple[int, ...]]

    @property
    def count(self) -> int:
        return len(next(iter(self.users.values())))


def shared(routines: Sequence[Routine]) -> Iterator[Shared]:
    families: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, each in enumerate(routines):
        outline = _VALUE_LINE.sub("", each.body), each.body.translate(_WITHOUT_NUMBERS)
        families[outline, each.parameters, each.threads, each.scratch, each.registers][each.body].append(
            place
        )
    for family in families.values():
        if len(family) > 1 and (merged := _merged(list(family))):
            body, numbers = merged
            users = {place: own for places, own in zip(family.values(), numbers) for place in places}
            yield Shared(replace(routines[min(users)], body=body), users)
        else:
            yield from (Shared(routines[places[0]], dict.fromkeys(places, ())) for places in family.values())


def _merged(bodies: Sequence[str]) -> tuple[str, list[tuple[int, ...]]] | None:
    """One body for them all, and the arguments of each."""
    arguments: dict[tuple[int, ...], int] = {}
    lines = []
    for versions in zip(*(body.split("\n") for body in bodies)):
        line = versions[0] if len(set(versions)) == 1 else _merged_line(versions, arguments)
        if line is None or len(arguments) > MOST_NUMBERS:
            return None
        lines.append(line)
    return "\n".join(lines), list(zip(*arguments))


def _merged_line(versions: Sequence[str], arguments: dict[tuple[int, ...], int]) -> str | None:
    """Adds to `arguments` each set of numbers that differ. None if anything else does."""
    split = [_NUMBER.split(version) for version in versions]
    if any(each[::2] != split[0][::2] for each in split):
        return None
    pieces = []
    for texts in zip(*split):
        if len(set(texts)) == 1:
            pieces.append(texts[0])
        else:
            numbers = tuple(int(text.rstrip("UL")) for text in texts)
            kind = _KINDS.get(texts[0][-1], "int")
            pieces.append(f"(({kind})number{arguments.setdefault(numbers, len(arguments))})")
    return "".join(pieces)
