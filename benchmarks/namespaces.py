"""Several machines on one: Linux network namespaces, joined by a bridge that leads nowhere else.

It needs `unshare`, `nsenter`, `taskset` and `ip`, and no privileges. Everything vanishes with the processes.
"""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

ISOLATE = ("unshare", "--user", "--map-root-user", "--net")
BRIDGE = "switch"


def why_not() -> str | None:
    """What keeps this machine from making namespaces, if anything does."""
    if lacking := [tool for tool in ("unshare", "nsenter", "taskset", "ip") if not shutil.which(tool)]:
        return f"network namespaces need `{lacking[0]}`"
    trial = subprocess.run([*ISOLATE, "ip", "link", "add", "type", "veth"], capture_output=True, text=True)
    return f"network namespaces are not allowed here ({trial.stderr.strip()})" if trial.returncode else None


def isolate() -> None:
    """Start this program again in a namespace that has no network, unless that has been done."""
    if os.environ.get("ACCEL_ISOLATED") != str(os.getpid()):
        os.environ["ACCEL_ISOLATED"] = str(os.getpid())
        os.execvp(ISOLATE[0], [*ISOLATE, sys.executable, *sys.orig_argv[1:]])


def _ip(*commands: str, inside: int | None = None) -> None:
    entering = ["nsenter", f"--target={inside}", "--net"] if inside else []
    subprocess.run([*entering, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Machine:
    """A Python process with a network stack of its own. It runs `prepare` at once, and `then` when told."""

    def __init__(self, number: int, prepare: str, then: str, core: int | None) -> None:
        self.address = f"10.0.0.{number}"
        script = f"ADDRESS = {self.address!r}\nprint(flush=True)\n{prepare}\ninput()\n{then}"
        held = [] if core is None else ["taskset", "--cpu-list", str(core)]
        line = [*held, "unshare", "--net", sys.executable, "-c", script]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # Once Python prints, the namespace exists.
        self.process.stdout.readline()
        _ip(
            f"link add port{number} type veth peer name eth0 netns {self.process.pid}",
            f"link set port{number} master {BRIDGE} up",
        )
        inner = "link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"
        _ip(*inner, inside=self.process.pid)

    def start(self) -> None:
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Network(ExitStack):
    """The bridge, on which this process is 10.0.0.1. Leaving it kills its machines."""

    def __init__(self) -> None:
        super().__init__()
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("a bridge is only built in an empty namespace; call isolate() first")
        _ip("link set lo up", f"link add {BRIDGE} type bridge")
        _ip(f"address add 10.0.0.1/24 dev {BRIDGE}", f"link set {BRIDGE} up")
        self._last_number = 1

    def machine(self, prepare: str, then: str, core: int | None = None) -> Machine:
        self._last_number += 1
        made = Machine(self._last_number, prepare, then, core)
        self.callback(made.process.kill)
        return made
