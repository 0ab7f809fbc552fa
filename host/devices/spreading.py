"""One job for each of many items, such as clips, with each device taking the next as it comes free."""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar


class Host(Protocol):
    """What spreading needs of a `Device`."""

    concurrency: int

    def hosting(self, job: Any) -> AbstractContextManager[Callable[[Any], Any]]: ...


Item = TypeVar("Item")
Result = TypeVar("Result")
AnyHost = TypeVar("AnyHost", bound=Host)

_LOOK_SECONDS = 0.2
"""The longest wait for a result before looking for newcomers again."""

_thread = threading.local()


class _AbandonedError(Exception):
    pass


def leave_if_abandoned() -> None:
    """A long job calls this now and then, so that Ctrl-C need not wait for its end."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise _AbandonedError


def spread(
    rates: Sequence[tuple[AnyHost, float]],
    job: Callable[[AnyHost], AbstractContextManager[Callable[[Item], Result]]],
    items: Sequence[Item],
    announce: Callable[[list[AnyHost]], None] = lambda devices: None,
    newcomers: Callable[[], Sequence[tuple[AnyHost, float]]] | None = None,
) -> Iterator[tuple[int, Result]]:
    """Each item's place and result, as they finish. After a failure, those under way still finish.

    `announce` gets the devices that take part. While items wait, `newcomers` is asked for more devices.
    """
    waiting, fastest = deque(enumerate(items)), max(rate for _, rate in rates)
    finished: queue.SimpleQueue[tuple[int, Any] | None] = queue.SimpleQueue()
    failures: dict[int, BaseException] = {}
    abandoned, lock = threading.Event(), threading.Lock()

    def take(rate: float) -> tuple[int, Item] | None:
        """A slow device takes nothing that it would still be working on when all else is done."""
        with lock:
            is_worthwhile = waiting and rate * (len(waiting) + 1) >= fastest
            return waiting.popleft() if is_worthwhile and not failures and not abandoned.is_set() else None

    def work(device: Host, rate: float, assigned: tuple[int, Item] | None) -> None:
        _thread.abandoned, place = abandoned, -1
        try:
            with device.hosting(job) as function:
                while assigned:
                    place, item = assigned
                    finished.put((place, function(item)))
                    assigned = take(rate)
        except BaseException as error:
            failures[place] = error
        finally:
            finished.put(None)

    def assign(joining: Sequence[tuple[AnyHost, float]]) -> list[tuple[AnyHost, float, tuple[int, Item]]]:
        """Every device gets an item for its first thread before any gets one for its second."""
        slots = [
            (device, rate)
            for slot in range(max(device.concurrency for device, _ in joining))
            for device, rate in joining
            if slot < device.concurrency
        ]
        assignments = [(device, rate, assigned) for device, rate in slots if (assigned := take(rate))]
        announce([device for device, *_ in assignments])
        return assignments

    def start(assignments: Sequence[tuple[AnyHost, float, tuple[int, Item]]]) -> None:
        for each in assignments:
            threads.append(threading.Thread(target=work, args=each, daemon=True))
            threads[-1].start()

    first = assign(rates)
    is_only_thread = sum(device.concurrency for device, _ in rates) == 1 and newcomers is None
    if len(first) == 1 and (is_only_thread or not waiting):
        # In this thread, Ctrl-C also reaches a device that is running.
        with first[0][0].hosting(job) as function:
            for place, item in [first[0][2], *waiting]:
                yield place, function(item)
        return
    threads: list[threading.Thread] = []
    ended = 0
    try:
        start(first)
        while ended < len(threads):
            if newcomers and waiting and (joining := newcomers()):
                start(assign(joining))
            try:
                result = finished.get(timeout=_LOOK_SECONDS if newcomers else None)
            except queue.Empty:
                continue
            if result is None:
                ended += 1
            else:
                yield result
    finally:
        abandoned.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    if failures:
        raise failures[min(failures)]
