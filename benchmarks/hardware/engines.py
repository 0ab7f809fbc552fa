"""Seeded random engines, on which the models are checked."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from accel.engine.config import PRESETS, EngineConfig
from accel.errors import InputError


def random_engine(seed: int, most_multipliers: int = 256) -> EngineConfig:
    """Every parameter is drawn, and buffers have sizes that are not powers of two."""
    random = np.random.default_rng(seed)

    def choice(*values: int) -> int:
        return int(random.choice(values))

    def size(low: int, high: int) -> int:
        return int(low * (high / low) ** random.random()) // 32 * 32

    while True:
        rows, columns, sums = choice(2, 4, 8, 16), choice(4, 8, 16, 32), size(1024, 32768)
        try:
            engine = EngineConfig(
                rows=rows,
                columns=columns,
                lanes=choice(2, 4, 8),
                port_bits=choice(32, 64, 64, 128, 128),
                a_words=size(512, 32768),
                b_words=size(1024, 65536),
                **{f"{name}_words": size(256, 4096) for name in ("x", "y", "z", "mask")},
                out_words=size(512, 8192),
                sum_words=sums,
                wide_sum_words=min(sums, size(1024, 8192)),
                sum_bits=choice(42, 44, 48),
                accumulator_bits=choice(36, 40, 40, 42),
                index_words=choice(32, 64, 256),
                tables=choice(1, 2, 4),
                queue_words=choice(16, 32, 64, 128),
                read_ahead=choice(16, 32, 32, 64, 256),
                max_burst=choice(16, 32, 64),
                memory_bytes=choice(32, 128, 512) << 20,
            )
        except InputError:
            continue
        if 16 <= engine.multipliers <= most_multipliers:
            return _with_modes(engine, random)


def _with_modes(engine: EngineConfig, random: np.random.Generator) -> EngineConfig:
    """Each of these settings is taken by half of the engines that it suits."""
    modes = {
        "packing": 2,
        "transfer_bits": 8,
        "b_stride": 2,
        "local_bytes": 32 << 10,
        "rows": engine.rows * 3 // 4,
    }
    for name, value in modes.items():
        if random.random() < 0.5:
            with suppress(InputError):
                engine = engine.replace(**{name: value})
    return engine


def named_engine(name: str) -> tuple[str, EngineConfig]:
    """A preset, or the random engine of a seed, with its label for a table."""
    label, config = (name, PRESETS[name]) if name in PRESETS else (f"random {name}", random_engine(int(name)))
    return f"{label} ({config.rows} x {config.columns})", config
