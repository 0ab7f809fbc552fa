"""Recipes by name, from TOML files, and as the plain values that model files hold."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from accel.algorithms.isa.recipe import RECIPES, LayerRecipe, Recipe
from accel.errors import InputError
from accel.settings import base_named, check_names, reading_toml, with_lower_case_keys

Settings = TypeVar("Settings")


def load_recipe(recipe: str | Path | Recipe, base: str = "full") -> Recipe:
    """A built-in recipe, or a file that changes some settings of the one that it names as `base`."""
    if isinstance(recipe, Recipe):
        return recipe
    if str(recipe).lower() in RECIPES:
        return RECIPES[str(recipe).lower()]
    if not Path(recipe).is_file():
        raise InputError(f"{recipe}: is not a recipe; give {', '.join(RECIPES)} or a TOML file")
    with reading_toml(Path(recipe)) as changes:
        values = dataclasses.asdict(base_named(changes.pop("base", base), RECIPES))
        layers = changes.get("layers", values["layers"])
        if not isinstance(layers, list | tuple) or not all(isinstance(layer, dict) for layer in layers):
            raise InputError("write each layer's settings under [[layers]]")
        # A layer takes what it does not say from the base's layer of the same number, if there is one.
        inherited: list[dict[str, Any]] = [*values["layers"], *[{}] * len(layers)]
        changes["layers"] = [old | with_lower_case_keys(new) for old, new in zip(inherited, layers)]
        return recipe_from(values | changes)


def recipe_from(values: Mapping[str, Any]) -> Recipe:
    return settings_from(Recipe, values)


def settings_from(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """A dataclass from plain values, each checked against its field's type."""
    hints = typing.get_type_hints(kind)
    check_names(values, kind)
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in values and field.default is dataclasses.MISSING:
            raise InputError(f"the setting '{field.name}' is missing")
    return kind(**{key: _typed(key, value, hints[key]) for key, value in values.items()})


def _typed(key: str, value: Any, hint: Any) -> Any:
    """A plain value as the type that `hint` names. TOML has no null, so `false` stands for None."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return None if value is None or value is False else _typed(key, value, options[0])
    if origin is typing.Literal:
        if str(value).lower() not in options:
            raise InputError(f"{key} must be {' or '.join(options)}, not {value!r}")
        return value.lower()
    if origin is tuple and options[0] is LayerRecipe:
        return tuple(settings_from(LayerRecipe, layer) for layer in value)
    if origin is tuple:
        if not isinstance(value, list | tuple) or len(value) != len(options):
            raise InputError(f"{key} must be [frames, rows, columns], not {value!r}")
        return tuple(_typed(key, each, int) for each in value)
    if type(value) is hint or (hint is float and type(value) is int):
        return hint(value)
    wanted = {int: "a whole number", float: "a number", bool: "true or false"}[hint]
    raise InputError(f"{key} must be {wanted}, not {value!r}")
