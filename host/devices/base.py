"""The interface that every backend implements: a device, which loads programs as sessions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from accel.errors import InputError, NoRoomError
from accel.host.devices.session import Closing, Session
from accel.host.devices.spreading import Item, Result, spread
from accel.ir.program import Program

Job = Callable[["Device"], AbstractContextManager[Callable[[Item], Result]]]
"""Sets up a function of one item on a device. For a cluster, it must be picklable."""


class Device(Closing, ABC):
    """Something that runs programs. `open_device` makes one.

    Several sessions can be open on one device, and any thread may use it or them.

    Attributes:
        name: What results and messages call it.
        memory: The bytes that the buffers of all open sessions may take.
        concurrency: How many threads keep it busy. With two, one's transfers overlap the other's run.
        prefers_batches: Whether small samples run faster side by side in one program than one by one.
        streams_inputs: Whether it takes all of every input in each run, so that nothing is gained by leaving
            more there than a run uses.
        is_gpu: Whether it is a graphics processor of this machine, or a group that has one.
    """

    name: str
    memory: int
    concurrency: int = 1
    prefers_batches: bool = False
    streams_inputs: bool = False
    is_gpu: bool = False

    @abstractmethod
    def load_whole(self, program: Program) -> Session:
        """Compile a program, and allocate all its buffers at once.

        Args:
            program: What `Graph.compile` returns.

        Returns:
            A session, which the caller closes.

        Raises:
            NoRoomError: The buffers do not fit the device.
        """

    def load(self, program: Program) -> Session:
        """Compile a program. One that is too large for the device streams through it in pieces.

        Args:
            program: What `Graph.compile` returns.

        Returns:
            A session, which the caller closes.

        Raises:
            InputError: It is no program, or no cut makes it fit the device.
            DeviceError: The device's compiler refuses it.
        """
        if not isinstance(program, Program):
            raise InputError(
                f"a device loads a program, not a {type(program).__name__}; compile a graph first"
            )
        try:
            return self.load_whole(program)
        except NoRoomError as error:
            from accel.host.devices.split import streamed

            try:
                # Half the room is for the next piece, or for the engine's commands.
                return streamed(self, program, max(min(error.room, self.memory, program.nbytes) // 2, 1))
            except NoRoomError as cause:
                raise NoRoomError(f"{error} ({cause})", error.room) from None

    def hosting(self, job: Job[Item, Result]) -> AbstractContextManager[Callable[[Item], Result]]:
        """Set a job up on the machine that has this device.

        Args:
            job: Takes a device, and returns a context manager that gives a function of one item.

        Returns:
            A context manager that gives that function, or one that calls it on a cluster's worker.
        """
        return job(self)

    def each(self, job: Job[Item, Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Run a job on independent items, as many at a time as keep the device busy.

        Args:
            job: As for `hosting`. It is set up once for each thread.
            items: The arguments of the job's function.

        Returns:
            An iterator of each item's index and result, in the order in which they finish.
        """
        return spread([(self, 1)], job, items)
