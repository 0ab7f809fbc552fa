"""Reaching a Dask scheduler, or starting a private one that listens on loopback only."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from accel.errors import DeviceError, InputError, UnavailableError
from accel.host.devices.spreading import leave_if_abandoned

if TYPE_CHECKING:
    from distributed import Client, Future, LocalCluster

CONNECT_SECONDS = 5
PATIENCE = 30.0
"""Seconds for which a scheduler may be without workers."""


@contextmanager
def connected(scheduler: str) -> Iterator[Client]:
    """A client of `tcp://HOST:PORT` or, for `local:N`, of N workers that share this machine's cores."""
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise UnavailableError.lacking("dask.distributed", "cluster") from None
    with ExitStack() as stack:
        # Patches and frames travel inside tasks on purpose: the client can then send them again.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        address = scheduler.strip()
        if address.lower().partition(":")[0] == "local":
            if not (found := re.fullmatch(r"local:([1-9]\d{0,2})", address, re.IGNORECASE)):
                raise InputError(f"the scheduler '{address}' needs a number of workers, as in local:2")
            address = stack.enter_context(local_cluster(int(found[1]))).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
        yield client


def local_cluster(workers: int) -> LocalCluster:
    from distributed import LocalCluster

    cores = str(max((os.cpu_count() or 1) // max(workers, 1), 1))
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
        # Ctrl-C is the parent's to answer.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
        silence_logs=logging.CRITICAL,
        env={"ACCEL_CPU_THREADS": cores, "POCL_CPU_MAX_CU_COUNT": cores},
    )


@contextmanager
def _reporting_a_lost_scheduler(*signs: type[Exception]) -> Iterator[None]:
    from distributed import CancelledError
    from distributed.comm import CommClosedError

    expected: tuple[type[BaseException], ...] = (CancelledError, CommClosedError, *signs)
    try:
        yield
    except expected as error:
        raise DeviceError(f"the connection to the scheduler was lost ({error})") from None


@_reporting_a_lost_scheduler(OSError)
def workers_of(client: Client) -> list[str]:
    """The workers' addresses, once there is one."""
    deadline = time.monotonic() + PATIENCE
    while not (found := sorted(client.nthreads())):
        if time.monotonic() > deadline:
            raise DeviceError(
                f"the scheduler has had no worker for {PATIENCE:g} s; start one with `dask worker`"
            )
        time.sleep(0.1)
    return found


def _is_stranded(client: Client, future: Future[Any]) -> bool:
    """A task that prefers a lost worker, and once found no other, is not given to one that joins later."""
    return not any(future.key in keys for keys in client.processing().values()) and not future.done()


@_reporting_a_lost_scheduler()
def call(client: Client, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on a worker or, if that one is lost, on another."""
    from distributed import KilledWorker

    try:
        # Dask would search bare arguments for tasks, and take their tuples and dataclasses apart.
        task = partial(function, *arguments)
        future = preferring = client.submit(task, workers=[worker], allow_other_workers=True, pure=False)
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":
                    return future.result()
                leave_if_abandoned()
                if worker not in workers_of(client) and future is preferring and _is_stranded(client, future):
                    future = client.submit(task, pure=False)
    except KilledWorker:
        raise DeviceError("every worker that tried one of the tasks died; see the workers' logs") from None
