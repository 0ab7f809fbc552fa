"""Kernels as machine code for an NVIDIA card, from the cache on disk or else compiled and kept there."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from accel.host import cache
from accel.host.devices.opencl.cuda.driver import Card
from accel.host.devices.opencl.cuda.parallel import Builders
from accel.opencl.gpu.module import for_cuda

KIND = "nvidia"
CHARACTERS_PER_WORKER = 150_000
"""Source that takes about as long to build as a worker takes to start."""


def machine_code(card: Card, builders: Builders, sources: Sequence[str], *, for_hopper: bool) -> list[bytes]:
    device = builders.device
    digests = [hashlib.sha256(source.encode()).hexdigest() for source in sources]
    generator = cache.source_digest("opencl")
    key = cache.key_of(device.name, device.driver_version, for_hopper, generator, digests)
    if entry := cache.find(KIND, key):
        return [entry.arrays[str(number)].tobytes() for number in range(len(sources))]
    builders.start(min(sum(map(len, sources)) // CHARACTERS_PER_WORKER, len(sources) - 1))
    with builders, ThreadPoolExecutor() as assemblers:
        started = {
            number: assemblers.submit(
                card.assembled, for_cuda(ptx, for_hopper=for_hopper), for_hopper=for_hopper
            )
            for number, ptx in builders.binaries(sources)
        }
    codes = [started[number].result() for number in range(len(sources))]
    cache.keep(KIND, key, {}, {str(at): np.frombuffer(code, np.uint8) for at, code in enumerate(codes)})
    return codes
