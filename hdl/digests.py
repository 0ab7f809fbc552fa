"""Digests of generated designs, without generating them every time.

Simulators and bitstreams are cached by a digest of the text that was really generated. Generating takes
seconds, so that digest is remembered on disk, under a second one: of the generator as it stands in this
process. That is found by following every name that the generator uses, through functions, classes, modules
and constants. An edited file and a value patched at run time therefore count alike, and no list of files is
kept. If the trail leads to a user's code, whose inputs cannot be known, nothing is remembered.

Amaranth, NumPy and Python's own library count by their versions. A patch inside them is not seen.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import importlib
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from accel.files import cache_folder, replacing

LIBRARIES = frozenset({"amaranth", "amaranth_boards", "numpy", *sys.stdlib_module_names})

_CachedFunction = type(functools.cache(print))


def digest(value: object) -> str:
    """SHA-256 of plain data, such as a text or file names with their texts."""
    return hashlib.sha256(repr(value).encode()).hexdigest()


def generated_digest(generate: Callable[..., object], *arguments: object) -> str:
    """`digest(generate(*arguments))`. The generator must take all that it reads from files as arguments."""
    walk = _Walk()
    key = walk.digest(generate, *arguments)
    if key is not None:
        with suppress(OSError):
            remembered = (cache_folder("digests") / key).read_text(errors="replace")
            # An entry holds its digest twice, so that a damaged one is not believed.
            if re.fullmatch(r"([0-9a-f]{64}) \1", remembered):
                return remembered.split()[0]
    # Results from before a patch must not be remembered under the patched generator's key.
    for function in walk.found:
        if isinstance(function, _CachedFunction):
            function.cache_clear()
    result = digest(generate(*arguments))
    if key is not None:
        # A cache that cannot be written only costs time.
        with suppress(OSError), replacing(cache_folder("digests") / key) as partial:
            partial.write_text(f"{result} {result}")
    return result


def code_digest(*roots: object) -> str | None:
    """A digest of functions and values with all that they use, or None if that includes a user's code."""
    return _Walk().digest(*roots)


class _Walk(pickle.Pickler):
    """Describes data as pickle does, and code by its content where pickle gives only its name.

    The bytes are only hashed. They are never read back.
    """

    def __init__(self) -> None:
        self._written = io.BytesIO()
        super().__init__(self._written)
        # Pickle's memo would make the bytes depend on which equal values are the same object.
        self.fast = True
        self.found: list[Any] = []
        self._numbers: dict[int, int] = {}

    def digest(self, *roots: object) -> str | None:
        versions = [sys.version, *(importlib.import_module(x).__version__ for x in ("amaranth", "numpy"))]
        try:
            self.dump((versions, roots))
            # Describing one function or class finds others, which join the list.
            for each in self.found:
                self.dump(_content(each))
        except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
            return None
        return hashlib.sha256(self._written.getvalue()).hexdigest()

    def persistent_id(self, value: Any) -> Any:
        """What stands for a value that pickle cannot describe, or describes by name alone."""
        if isinstance(value, FunctionType | type | _CachedFunction):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.found)
                self.found.append(value)
            return self._numbers[id(value)]
        if isinstance(value, CodeType):
            names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
            counts = (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
            return value.co_code, value.co_consts, value.co_exceptiontable, names, counts
        if isinstance(value, ModuleType):
            _is_ours(value.__name__)
            return value.__name__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return (value.func,)
        if isinstance(value, classmethod | staticmethod):
            return type(value).__name__, value.__func__
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        return None


def _is_ours(module: str) -> bool:
    """False for a library's module. Any other ends the walk."""
    package = module.partition(".")[0]
    # The constructor of a named tuple is compiled in a namespace of its own.
    if package != "accel" and package not in LIBRARIES and not package.startswith("namedtuple_"):
        raise pickle.PicklingError(f"{module} is a user's code")
    return package == "accel"


def _content(value: Any) -> object:
    if isinstance(value, type):
        return _class_content(value)
    if not isinstance(value, FunctionType) or not _is_ours(value.__globals__["__name__"]):
        return value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return value.__code__, value.__defaults__, value.__kwdefaults__, cells, _used_by(value)


def _class_content(kind: type) -> object:
    if not _is_ours(kind.__module__):
        return kind.__module__, kind.__qualname__
    if issubclass(kind, enum.Enum):
        members = {name: member.value for name, member in kind.__members__.items()}
        return kind.__qualname__, kind.__bases__, members, [x for x in vars(kind).values() if callable(x)]
    # Python keeps its own records under such names, and adds to them as a class is used.
    attributes = {
        name: value
        for name, value in vars(kind).items()
        if callable(value) or not name.startswith(("__", "_abc_"))
    }
    return kind.__qualname__, kind.__bases__, attributes


def _names(code: CodeType) -> Iterator[str]:
    """The globals, attributes and imports that a function names, and the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _used_by(function: FunctionType) -> list[tuple[str, object]]:
    """The values of a function's names: in its own module, and in those of ours that it names or imports."""
    names = dict.fromkeys(_names(function.__code__))
    spaces = [function.__globals__]
    spaces += [vars(importlib.import_module(name)) for name in names if name.startswith("accel.")]
    used = []
    for space in spaces:
        for name in names:
            if name in space and not name.startswith("__"):
                used.append((name, value := space[name]))
                is_ours = isinstance(value, ModuleType) and _is_ours(value.__name__)
                if is_ours and not any(vars(value) is each for each in spaces):
                    spaces.append(vars(value))
    return used
