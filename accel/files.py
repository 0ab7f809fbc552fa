"""Writing files so that no crash, full disk or second run loses one, and where caches live.

A file is written under a hidden name beside its place, and renamed when it is whole. A command also
holds a lock on each of its outputs from start to end, so that two runs cannot both believe they wrote it.
"""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
import secrets
import shutil
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from accel.errors import InputError, InputWarning

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_LOCK_SUFFIX = ".accel-lock"

_claimed: ContextVar[frozenset[Path]] = ContextVar("claimed outputs", default=frozenset())
"""What this thread holds already: a command claims its output, and so does the function that it calls."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix. On success it replaces `path` in one step.

    A symbolic link stays, and its target is replaced. The new file has the permissions of the old one.
    Write it through Python's files: NumPy's and Pillow's own writing can miss that the disk is full.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a {'folder' if path.is_dir() else 'device'}; name a file to write")
    target = _writable_target(path)
    scratch = _scratch_beside(target, path.suffix)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with errors_naming(path, scratch):
            old = target.stat() if target.exists() else None
            if old:
                _create_like(scratch, old)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
    if old and old.st_nlink > 1:
        # Writing in place would alter backups made of hard links, and a crash would lose the old content.
        warnings.warn(f"{path}: had other hard links, which keep the old content", InputWarning, stacklevel=1)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder. On success its files appear in `path`, which must be new or empty."""
    with claiming(path):
        if path.exists() and not (path.is_dir() and all(x.suffix == _LOCK_SUFFIX for x in path.iterdir())):
            raise InputError(f"{path}: exists and is not an empty folder; name a new one")
        target = _writable_target(path)
        scratch = _scratch_beside(target, "")
        try:
            with errors_naming(path, scratch):
                scratch.mkdir(parents=True)
                if target.is_dir():
                    shutil.copymode(target, scratch)
                yield scratch
                if target.is_dir():
                    for file in scratch.iterdir():
                        file.rename(target / file.name)
                else:
                    scratch.rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def claiming(path: str | Path) -> Iterator[None]:
    """Hold an output, a file or a folder, for one run. Another run that names it meanwhile is refused.

    The lock is the operating system's, so it ends with the process, however that ends.
    """
    from filelock import FileLock, Timeout

    target = _writable_target(Path(path))
    if target in _claimed.get():
        yield
        return
    # A folder that the user may write can lie in one that they may not, as a home folder does.
    folder = target if target.is_dir() and not os.access(target.parent, os.W_OK) else target.parent
    lock_path = folder / f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}{_LOCK_SUFFIX}"
    with ExitStack() as stack:
        try:
            stack.enter_context(_temporary_folders(folder))
            stack.enter_context(FileLock(lock_path, timeout=0))
            stack.callback(_remove_if_possible, lock_path)
        except Timeout:
            raise InputError(
                f"{path}: another run is writing it; wait for that one, or name another output"
            ) from None
        except OSError:
            pass  # Where no lock can be made, no output can either, and writing it gives the better message.
        stack.callback(_claimed.reset, _claimed.set(_claimed.get() | {target}))
        yield


@contextmanager
def unused_name(path: Path, replaceable: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
    """Claim a place for a file that the user did not name: `path`, or else `NAME-2`, `NAME-3` and so on.

    A name is passed over if it is taken, unless the file that has it is `replaceable`.
    """
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    for candidate in itertools.chain([path], numbered):
        with ExitStack() as stack:
            try:
                stack.enter_context(claiming(candidate))
            except InputError:
                continue
            if not os.path.lexists(candidate) or replaceable(candidate):
                yield candidate
                return


def _writable_target(path: Path) -> Path:
    """Where a path leads through any symbolic links, unless the user has protected the file there."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise InputError(f"{path}: is a symbolic link that leads back to itself; name another output")
    if target.is_file() and not (target.stat().st_mode & _WRITABLE and os.access(target, os.W_OK)):
        raise InputError(f"{path}: is read-only; make it writable, or name another output")
    return target


def _scratch_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}.partial{suffix}")


def _create_like(scratch: Path, old: os.stat_result) -> None:
    """Make an empty file with another's owner and permissions, so that private content is never exposed."""
    scratch.touch(mode=0o600, exist_ok=False)
    if hasattr(os, "chown"):
        # Anyone may choose among their own groups, but only root may give a file away.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(scratch, owner, group)
    with suppress(PermissionError):  # FAT and some network shares have no permissions.
        scratch.chmod(stat.S_IMODE(old.st_mode) & 0o777)


@contextmanager
def _temporary_folders(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and afterwards remove the new ones that are still empty."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for each in missing:
                each.rmdir()


def _remove_if_possible(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def errors_naming(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """Make errors name the path that the user knows, not the scratch one. A full disk's names none."""
    try:
        yield
    except OSError as error:
        about_scratch = scratch and Path(str(error.filename)).is_relative_to(scratch)
        if about_scratch or (error.errno in _NO_ROOM and not error.filename):
            error.filename = str(path)
        raise


def refuse_overwriting(output: str | Path, inputs: Iterable[str | Path]) -> None:
    """Check, before a script does its work, that its output is none of its inputs.

    Args:
        output: The path that will be written. It need not exist.
        inputs: The paths that are read. Those that do not exist, such as a preset's name, are passed over.

    Raises:
        InputError: `output` is one of the inputs, under the same name or through a link.
    """
    if Path(output).exists() and any(Path(each).exists() and Path(output).samefile(each) for each in inputs):
        raise InputError(f"{output}: is also an input; choose another output path")


def nearest_existing(path: Path) -> Path:
    """The path itself, or the innermost folder around it that is there already."""
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def cache_folder(name: str) -> Path:
    """A folder of things that can be made again, under `ACCEL_CACHE` or the user's cache."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("ACCEL_CACHE") or user_cache_path("accel")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def check_output(output: Path, inputs: Iterable[str | Path]) -> None:
    """Find out before the work, not after it, that its result cannot be written."""
    refuse_overwriting(output, inputs)
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name a file to write, such as {output / 'model.accel'}")
    folder = nearest_existing(output.absolute().parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{output}: cannot be written, as {folder} is not a folder that you can write to")
    if output.exists() and output.suffix.lower() != ".accel":
        raise InputError(f"{output}: exists and is not a model; name the output like model.accel")
