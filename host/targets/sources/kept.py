"""Running a quantised TFLite model again without importing it again.

Samples choose nothing in such a model, so its program depends only on its file and on their shapes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from accel.errors import InputError
from accel.host import cache
from accel.host.files.arrays import contents
from accel.host.targets.sources.programs import encoded, restored
from accel.host.targets.target import Target


def kept_import(name: str, input_file: Path, load: Callable[[], Target]) -> Target:
    """What `load` makes of the TARGET `name` and its inputs. One from the cache has no graph."""
    model = Path(name).expanduser()
    key = _key(model, input_file) if model.suffix.lower() == ".tflite" and model.is_file() else None
    if key is None:
        return load()
    if entry := cache.find(cache.PROGRAMS, key):
        # If the samples do not fit, the importer's own message is the better one.
        with suppress(InputError):
            return replace(restored(model, entry).on(input_file), files=(model, input_file))
    target = load()
    if _ignores_samples(target) and key == _key(model, input_file):
        with suppress(InputError):
            cache.keep(cache.PROGRAMS, key, *encoded(target))
    return target


def _key(model: Path, input_file: Path) -> str | None:
    """None unless the samples are in an array file."""
    with suppress(OSError, InputError), model.open("rb") as file:
        arrays = contents(input_file)
        source = cache.source_digest(*cache.GRAPH_PACKAGES, "frontends", "host/targets")
        return cache.key_of(hashlib.file_digest(file, "sha256").hexdigest(), arrays, source)
    return None


def _ignores_samples(target: Target) -> bool:
    from accel.quantisation.stated import is_all_integer, stated_ranges

    graph = target.graph
    return graph is not None and is_all_integer(graph) and stated_ranges(graph) is not None
