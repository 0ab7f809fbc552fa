"""Finding the clips that paths name, and the depth recordings that go with them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays.reading import SUFFIXES as ARRAY_SUFFIXES
from accel.host.files.video.arrays import is_stray
from accel.host.files.video.clip import Clip
from accel.host.files.video.images import numbered_series, visible
from accel.host.files.video.movies import SUFFIXES as MOVIE_SUFFIXES
from accel.host.files.video.pixels import Range, Stated

PathName = str | os.PathLike[str]
Source = PathName | Clip | np.ndarray
Inputs = Source | Iterable[Source]

COLOUR_FOLDERS = ("color", "colour", "rgb")


def find_clips(
    inputs: Inputs,
    depth: Inputs | None = None,
    *,
    modality: str | None = None,
    value_range: str | float | Range | None = None,
) -> list[Clip]:
    """Find the clips that some paths name. Their frames are not read yet.

    Args:
        inputs: One or many of: a video, a picture, an array file, a folder of frames, a folder to search in
            depth, an array of frames, or a clip.
        depth: The depth recordings that go with them, given in the same way. They pair by name.
        modality: `grey`, `colour` or `depth`, where the files do not say which the inputs are.
        value_range: The stored number for white, or those for (black, white), where the files do not say:
            4095 for a 12-bit camera, or (-1, 1) for normalised tensors. It implies that they are not depth.

    Returns:
        Each clip once, in the order given, and in natural order within a folder.

    Raises:
        InputError: A path is missing or holds no clip, or a clip has no depth recording of its name.

    Example:
        >>> camera = np.full((2, 6, 8), 4095, np.uint16)
        >>> (clip,) = accel.find_clips(camera, value_range=4095)
        >>> clip.header.mode, int(clip.read("grey").max())
        ('grey', 255)
    """
    depths = _find(depth, frozenset()) if depth is not None else []
    clips = _find(inputs, frozenset(clip.path.resolve() for clip in depths))
    if (stated := Stated.of(modality, value_range)) != Stated():
        clips = [replace(clip, stated=stated) for clip in clips]
    return paired(clips, depths) if depths else clips


def open_clip(
    path: Source,
    depth: Source | None = None,
    *,
    modality: str | None = None,
    value_range: str | float | Range | None = None,
) -> Clip:
    """Open the one clip that a path names.

    Args:
        path: A video, a picture, an array file, a folder of frames, or an array of frames.
        depth: The depth recording that goes with it.
        modality: As for `find_clips`.
        value_range: As for `find_clips`.

    Returns:
        The clip. It has a `header`, and `frames` and `read` decode it.

    Raises:
        InputError: The path is missing, or holds no clip or several.

    Example:
        >>> clip = accel.open_clip(np.zeros((20, 48, 64, 3), np.uint8))
        >>> clip.read("grey", size=(24, 32), stop=5).shape
        (5, 24, 32)
    """
    clips = find_clips(path, depth, modality=modality, value_range=value_range)
    if len(clips) > 1:
        raise InputError(f"{path}: holds {len(clips)} clips; name one of them, such as {clips[0].path}")
    return clips[0]


def files_of(clips: Iterable[Clip]) -> list[Path]:
    """Every path that the clips are read from, which no output may replace."""
    paths = [each.path for clip in clips for each in (clip, clip.depth) if each]
    folders = [path for path in paths if path.is_dir()]
    return paths + [file for folder in folders for series in numbered_series(folder) for file in series]


def _find(inputs: Inputs, excluded: frozenset[Path]) -> list[Clip]:
    found: dict[Path, Clip] = {}
    for given in [inputs] if isinstance(inputs, str | os.PathLike | Clip | np.ndarray) else inputs:
        for clip in _named_by(given, excluded):
            found.setdefault(clip.path.resolve(), clip)
    if not found:
        raise InputError("there is no input; name a video, an array file or a folder")
    return list(found.values())


def _named_by(source: Source, excluded: frozenset[Path]) -> list[Clip]:
    if isinstance(source, Clip | np.ndarray):
        return [source if isinstance(source, Clip) else Clip.of(source)]
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [Clip(path, path.stem)]
    clips = _search(path, path, excluded, set())
    if not clips and numbered_series(path):
        clips = [Clip(path, path.resolve().name)]
    if not clips:
        raise InputError(f"{path}: holds no videos, frames, or .npy, .npz or .mat clips")
    return clips


def _search(folder: Path, root: Path, excluded: frozenset[Path], seen: set[Path]) -> list[Clip]:
    """The clips in and below a folder, named by their paths from `root`. `seen` stops circles of links."""
    if folder.resolve() in seen | excluded:
        return []
    seen.add(folder.resolve())
    entries = visible(folder)
    files = [path for path in entries if _is_clip_file(path) and path.resolve() not in excluded]
    clips = [Clip(path, path.relative_to(root).with_suffix("").as_posix()) for path in files]
    # Beside videos, images are their thumbnails.
    if not files and any(len(series) > 1 for series in numbered_series(folder)):
        clips = [Clip(folder, root.resolve().name if folder == root else folder.relative_to(root).as_posix())]
    inner = {path.name: _search(path, root, excluded, seen) for path in entries if path.is_dir()}
    depth = [name for name in inner if name.lower() == "depth" and inner[name]]
    colour = [name for name in inner if name.lower() in COLOUR_FOLDERS and inner[name]]
    if len(depth) == len(colour) == 1:
        inner[colour[0]] = paired(inner[colour[0]], inner.pop(depth[0]))
    return clips + [clip for group in inner.values() for clip in group]


def _is_clip_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return path.is_file() and not is_stray(path)
    return suffix in MOVIE_SUFFIXES and not path.is_dir()


def _pairing_name(clip: Clip) -> tuple[str, ...]:
    """A name without the words that tell colour from depth."""
    words = re.split(r"[\W_]+", re.sub(r"colou?r|rgb|s?depth", " ", clip.name.casefold()))
    return tuple(filter(None, words))


def paired(clips: list[Clip], depths: list[Clip]) -> list[Clip]:
    """Each clip with the depth clip of its own name. A single pair needs no likeness of names."""
    if len(clips) == len(depths) == 1:
        return [replace(clips[0], depth=depths[0])]
    by_name: dict[tuple[str, ...], list[Clip]] = {}
    for depth in depths:
        by_name.setdefault(_pairing_name(depth), []).append(depth)
    for clip in clips:
        matches = by_name.get(_pairing_name(clip), [])
        if len(matches) != 1:
            raise InputError(
                f"{clip.path}: {len(matches) or 'no'} depth clips are named like '{clip.name}'; "
                "give each clip one depth clip of its own name"
            )
    return [replace(clip, depth=by_name[_pairing_name(clip)][0]) for clip in clips]
