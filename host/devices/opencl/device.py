"""An OpenCL device."""

from __future__ import annotations

import pyopencl as cl

from accel.errors import DeviceError
from accel.host.devices.base import Device
from accel.host.devices.generated import asked_dialect, check_room, chosen_dialect
from accel.host.devices.opencl.building import context_for
from accel.host.devices.opencl.cuda.driver import Card
from accel.host.devices.opencl.cuda.parallel import Builders
from accel.host.devices.opencl.cuda.session import CudaSession
from accel.host.devices.opencl.drivers import check_not_forked, find_device, is_nvidia
from accel.host.devices.opencl.session import OpenCLSession
from accel.host.devices.schedules import schedule_for
from accel.host.devices.session import Session
from accel.ir.program import Program, kernels
from accel.opencl.planning import Machine

MOST_LOCAL_BYTES = 48 << 10
"""What NVIDIA's driver lets a kernel declare."""
RESERVED_LOCAL_BYTES = 1024
"""For the driver."""
KERNELS_PER_WORKER = 4


class OpenCLDevice(Device):
    """Device `index` of `usable_devices`. With no index, the first that works, graphics processors first.

    `dialect`, or else the variable ACCEL_OPENCL_DIALECT, picks one of `dialects` in place of the fastest.
    """

    concurrency = 2
    prefers_batches = True

    def __init__(
        self, index: int | None = None, *, dialect: str | None = None, only_gpus: bool = False
    ) -> None:
        self._device, self.dialects, self._card = find_device(index, only_gpus=only_gpus)
        device = self._device
        self.name = f"opencl ({device.name.strip()})"
        self.is_gpu = bool(device.type & cl.device_type.GPU)
        self.dialect = chosen_dialect(self.name, self.dialects, dialect or asked_dialect())
        self.largest_allocation: int = device.max_mem_alloc_size
        self.memory = min(device.global_mem_size // 2, self.largest_allocation)
        self.units: int = device.max_compute_units

    @property
    def machine(self) -> Machine:
        device = self._device
        return Machine(
            self.dialect,
            self.units,
            alignment=max(device.mem_base_addr_align // 8, Machine.alignment),
            local_bytes=min(device.local_mem_size, MOST_LOCAL_BYTES) - RESERVED_LOCAL_BYTES,
            is_nvidia=is_nvidia(device),
        )

    def load_whole(self, program: Program) -> Session:
        check_not_forked()
        try:
            if self._card and self.machine.has_tensor_cores:
                return self._load_on_card(program, self._card)
            schedule = schedule_for(program, self.machine)
            check_room(self.name, schedule.arena.size, self.largest_allocation)
            return OpenCLSession(program, schedule, context_for(self._device), self.name)
        except cl.Error as error:
            raise DeviceError(f"{self.name} could not load the program: {error}") from None

    def _load_on_card(self, program: Program, card: Card) -> Session:
        """A program that is new to the cache needs compiling too, so workers start while it is planned."""
        workers = sum(1 for _ in kernels(program.steps)) // KERNELS_PER_WORKER - 1
        with Builders(self._device) as builders:
            schedule = schedule_for(program, self.machine, before_planning=lambda: builders.start(workers))
            check_room(self.name, schedule.arena.size, self.largest_allocation)
            return CudaSession(program, schedule, card, builders)
