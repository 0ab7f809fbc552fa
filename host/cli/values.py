"""Converting plain values of options without Pydantic, whose import takes a quarter of a short command.

Typer still parses the line. It also still converts every value that is not plainly right, so all messages
are its own.
"""

from __future__ import annotations

import functools
import os
import re
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.models import DefaultPlaceholder

_NUMBERS: dict[object, str] = {int: r"-?[0-9]{1,15}", float: r"-?[0-9]{1,15}(\.[0-9]+)?"}

_UNDERSTOOD = {"default", "help", "max", "metavar", "min", "param_decls"}
"""The settings of a parameter that either are checked here or have no part in converting."""


class _NotPlain(Exception):
    pass


def convert_plainly(app: typer.Typer) -> None:
    """Apply this to an application, its commands and its groups."""
    if isinstance(app.info.cls, DefaultPlaceholder):
        app.info.cls = _Group
    for command in app.registered_commands:
        if command.cls is TyperCommand:
            command.cls = _Command
    for group in app.registered_groups:
        if group.typer_instance:
            convert_plainly(group.typer_instance)


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return [_intercepted(parameter) for parameter in super().get_params(ctx)]


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return [_intercepted(parameter) for parameter in super().get_params(ctx)]


def _intercepted(parameter: Any) -> Any:
    # Releases of Typer that have no descriptors do not use Pydantic either.
    if hasattr(parameter, "type_descriptor") and "process_value" not in vars(parameter):
        parameter.process_value = functools.partial(_processed, parameter, parameter.process_value)
    return parameter


def _processed(parameter: Any, by_typer: Callable[[Any, Any], Any], context: Any, value: Any) -> Any:
    kind, settings = parameter.type_descriptor.validation_annotation, parameter.type_descriptor.parameter_info
    if kind is bool and value is None:
        # A flag that is absent, such as --help, needs no converting as False.
        return by_typer(context, False) or None
    usual = vars(type(settings)())
    if any(each != usual.get(name) for name, each in vars(settings).items() if name not in _UNDERSTOOD):
        return by_typer(context, value)
    if value is None and not parameter.required:
        return None
    try:
        if typing.get_origin(kind) is list and isinstance(value, list | tuple) and value:
            return [_converted(typing.get_args(kind)[0], settings, each) for each in value]
        return _converted(kind, settings, value)
    except _NotPlain:
        return by_typer(context, value)


def _converted(kind: Any, settings: Any, value: Any) -> Any:
    if kind is str and isinstance(value, str):
        return value
    if kind is Path and isinstance(value, str) and (os.access(value, os.R_OK) or not os.path.exists(value)):
        return Path(value)
    if kind in _NUMBERS and re.fullmatch(_NUMBERS[kind], str(value)):
        number = kind(value)
        is_too_small = settings.min is not None and number < settings.min
        is_too_large = settings.max is not None and number > settings.max
        if not (is_too_small or is_too_large):
            return number
    raise _NotPlain
