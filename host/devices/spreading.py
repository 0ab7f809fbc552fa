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
) -> Iterator[tuple[int, Result]]:
    """Each item's place and result, as they finish. After a failure, those under way still finish.

    `announce` gets the devices that take part.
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

    # Every device gets its first thread before any gets a second.
    slots = [
        (device, rate)
        for slot in range(max(device.concurrency for device, _ in rates))
        for device, rate in rates
        if slot < device.concurrency
    ]
    assignments = [(device, rate, assigned) for device, rate in slots if (assigned := take(rate))]
    announce([device for device, *_ in assignments])
    if len(assignments) == 1 and (len(slots) == 1 or not waiting):
        # In this thread, Ctrl-C also reaches a device that is running.
        with assignments[0][0].hosting(job) as function:
            for place, item in [assignments[0][2], *waiting]:
                yield place, function(item)
        return
    threads = [threading.Thread(target=work, args=each, daemon=True) for each in assignments]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            yield from iter(finished.get, None)
    finally:
        abandoned.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    if failures:
        raise failures[min(failures)]
