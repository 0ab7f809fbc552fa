"""The `key=value` settings that follow the colon in a TARGET."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Sequence

from accel.errors import InputError
from accel.ir.validate import LARGEST_COUNT


class Listed(str):
    """The type of a parameter with commas in its value, as in `outputs=boxes,scores`."""

    def items(self) -> list[str]:
        return [item.strip() for item in self.split(",") if item.strip()]


def parameters(
    workload: str, make: Callable[..., object], settings: str, others: Sequence[str] = ()
) -> dict[str, typing.Any]:
    """The keyword arguments for `make`, whose first parameter is not the user's.

    `others` are the keys that it takes through `**`, as text.
    """
    own = [x for x in list(inspect.signature(make).parameters.values())[1:] if x.kind is not x.VAR_KEYWORD]
    accepted = [*(parameter.name for parameter in own), *others]
    types = {key: _without_none(hint) for key, hint in typing.get_type_hints(make).items()}
    types |= dict.fromkeys(others, Listed)
    given: dict[str, object] = {}
    key = ""
    for setting in filter(str.strip, settings.split(",")):
        if "=" not in setting and types.get(key) is Listed:
            given[key] = Listed(f"{given[key]},{setting}")
            continue
        key, _, text = (part.strip() for part in setting.partition("="))
        key = key.lower()
        if key not in accepted or key in given:
            raise InputError(f"{workload}: cannot take '{key}' here; give each of {', '.join(accepted)} once")
        try:
            given[key] = types[key](text)
        except ValueError:
            raise InputError(
                f"{workload}: {key} must be of type {types[key].__name__}, not '{text}'"
            ) from None
        if types[key] is int and abs(int(text)) > LARGEST_COUNT:
            raise InputError(f"{workload}: {key} is over {LARGEST_COUNT:,}")
    for key in (parameter.name for parameter in own if parameter.default is parameter.empty):
        if key not in given:
            raise InputError(f"{workload}: needs {key}, as in {workload}:{key}=...")
    return given


def _without_none(hint: typing.Any) -> typing.Any:
    """`int` for `int | None`."""
    return next(iter(typing.get_args(hint)), hint)
