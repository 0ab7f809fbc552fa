"""Building designs with Verilator, cached, and starting them under cocotb."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from accel.errors import DeviceError, UnavailableError
from accel.files import cache_folder, replacing
from accel.hdl.digests import digest, generated_digest
from accel.processor import processor_identity

OLDEST_VERILATOR = (5, 36)
INSTALL_VERILATOR = "conda install -c conda-forge verilator make zlib lz4-c"
DAY_SECONDS = 24 * 60 * 60

FLAGS = (
    *("--cc", "--exe", "--build", "-j", "0", "--vpi", "--timing"),
    *("--prefix", "Vtop", "--timescale", "1ns/1ps"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "-O3", "--x-assign", "fast", "--x-initial", "fast"),
    *("--no-assert", "-CFLAGS", "-march=native"),
    *("-MAKEFLAGS", "OPT_GLOBAL=-O1"),
)


def _environment() -> dict[str, str]:
    """Tools beside this Python come first, so that an environment works without being activated."""
    return os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    }


@functools.cache
def verilator() -> tuple[str, str]:
    """The path and version of a Verilator that cocotb can use."""
    if importlib.util.find_spec("cocotb") is None:
        raise UnavailableError.lacking("cocotb", "sim")
    environment = _environment()
    path = shutil.which("verilator", path=environment["PATH"])
    if path is None:
        raise UnavailableError(
            f"the rtl backend needs Verilator, which is not on PATH; run: {INSTALL_VERILATOR}"
        )
    words = subprocess.run(
        [path, "--version"], capture_output=True, text=True, env=environment
    ).stdout.split()
    version = words[1] if len(words) > 1 else "0"
    if tuple(int(part) for part in version.split(".") if part.isdecimal()) < OLDEST_VERILATOR:
        oldest = "{}.{:03}".format(*OLDEST_VERILATOR)
        raise UnavailableError(
            f"{path} is Verilator {version}, but cocotb needs {oldest}; run: {INSTALL_VERILATOR}"
        )
    return path, version


def build(
    top: str,
    generate: Callable[..., Mapping[str, str]],
    arguments: Sequence[object],
    public: Sequence[str],
    *,
    waves: bool = False,
    optimisation: int = 2,
) -> Path:
    """The simulator of `generate(*arguments)`, which gives file names with their text.

    It is cached under a digest of that text and of the tools. cocotb sees only the `public` signals of `top`,
    which lets Verilator optimise the rest.
    """
    from filelock import FileLock

    path, version = verilator()
    flags = [*FLAGS, "--top-module", top, *(["--trace-fst", "--no-trace-params"] if waves else [])]
    flags += ["-MAKEFLAGS", f"OPT_FAST=-O{optimisation}"]
    tools = (public, flags, version, importlib.metadata.version("cocotb"), sys.prefix, processor_identity())

    def cached(sources_digest: str) -> Path:
        return cache_folder("verilator") / f"{top}-{digest((sources_digest, tools))[:24]}"

    if _is_whole(executable := cached(generated_digest(generate, *arguments))):
        return executable
    sources = generate(*arguments)
    executable = cached(digest(sources))
    with FileLock(executable.with_suffix(".lock")):
        if _is_whole(executable):
            return executable
        print("Building the simulator with Verilator, once for this design ...", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            control = "".join(f'public_flat_rw -module "{top}" -var "{signal}"\n' for signal in public)
            files = {"public.vlt": f"`verilator_config\n{control}", **sources}
            with _keeping_runtime(digest((waves, FLAGS, tools[2:])), Path(scratch, "obj_dir")):
                _compile([path, *flags], files, Path(scratch))
            with replacing(executable) as partial:
                shutil.copy(Path(scratch, "obj_dir", "Vtop"), partial)
        executable.with_suffix(".sha256").write_bytes(_checksum(executable))
    return executable


@contextmanager
def _keeping_runtime(key: str, objects: Path) -> Iterator[None]:
    """Verilator's own library is the same for every design, and takes longer to compile than a small one."""
    kept = cache_folder("verilator") / f"runtime-{key[:24]}.zip"
    objects.mkdir()
    # A damaged archive fails in many ways. What it does not give is compiled, and it is written anew.
    with suppress(Exception), zipfile.ZipFile(kept) as archive:
        for name in archive.namelist():
            (objects / Path(name).name).write_bytes(archive.read(name))
    reused = list(objects.iterdir())
    for each in reused:
        # Make leaves an object alone if it is newer than the makefile, which is still to be written.
        os.utime(each, (time.time() + DAY_SECONDS,) * 2)
    yield
    if len(compiled := list(objects.glob("verilated*.o"))) > len(reused):
        with replacing(kept) as partial, zipfile.ZipFile(partial, "w") as archive:
            for each in compiled:
                archive.write(each, each.name)


def _is_whole(executable: Path) -> bool:
    checksum = executable.with_suffix(".sha256")
    runnable = os.access(executable, os.X_OK)
    return runnable and checksum.exists() and checksum.read_bytes() == _checksum(executable)


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _compile(command: list[str], files: Mapping[str, str], folder: Path) -> None:
    from cocotb_tools import config

    # Make cannot handle spaces in paths, so everything is reached through the scratch folder.
    (folder / "cocotb").symlink_to(config.libs_dir)
    (folder / "prefix").symlink_to(sys.prefix)
    files = {**files, "main.cpp": (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_text()}
    for name, text in files.items():
        # Nameless wires get a leading underscore, for which Verilator leaves them out of traces.
        (folder / name).write_text(text.replace("\\$", "\\_$") if name.endswith(".v") else text)
    libraries = [
        "-LDFLAGS",
        "-L../cocotb -lcocotbvpi_verilator -L../prefix/lib",
        "-CFLAGS",
        "-I../prefix/include",
    ]
    environment = _environment() | {"LD_LIBRARY_PATH": str(config.libs_dir), "MAKEFLAGS": ""}
    result = subprocess.run(
        [*command, *libraries, *files], cwd=folder, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise DeviceError(
            "Verilator could not build the simulator:\n" + "\n".join(result.stderr.splitlines()[-12:])
        )


def start(
    command: Sequence[str | Path],
    top: str,
    module: str,
    folder: Path,
    settings: Mapping[str, str],
    files: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Run a simulator with the cocotb tests of `module`. It leaves `log` and `results.xml` in `folder`."""
    from cocotb_tools import config
    from find_libpython import find_libpython

    library = find_libpython()
    if library is None:
        raise UnavailableError(
            "cocotb needs a Python with a shared library; install libpython, or use conda's"
        )
    environment = _environment() | {
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [str(config.libs_dir), os.environ.get("LD_LIBRARY_PATH")])
        ),
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": module,
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "TOPLEVEL_LANG": "verilog",
        **settings,
    }
    with (folder / "log").open("wb") as log:
        # In a session of its own, the simulator outlives a Ctrl-C long enough for the host to save its work.
        return subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=files,
            start_new_session=True,
        )
