"""Seeded random engine configurations."""

import numpy as np

from accel.engine.config import PRESETS, EngineConfig


def random_engine(seed):
    """A legal engine. Its buffers are often as small as they may be, and seldom a power of two."""
    random = np.random.default_rng(seed)

    def choose(*options):
        return int(random.choice(options))

    def words(least, unit):
        return least * choose(1, 1, 2, 4, 16) + unit * choose(0, 1, 3, 7)

    rows, columns = choose(2, 4, 4, 8, 16), choose(2, 4, 8, 8, 16)
    lanes = min(choose(2, 4, 8, 16), columns)
    tile, accumulator_bits = rows * columns, choose(36, 40, 48)
    wide_sum_words = words(4 * tile, 2 * lanes)
    engine = EngineConfig(
        rows=rows,
        columns=columns,
        lanes=lanes,
        port_bits=min(choose(32, 64, 128, 256), 16 * min(lanes, rows)),
        a_words=words(8 * rows, rows),
        b_words=words(8 * columns, columns),
        x_words=words(2 * tile, lanes),
        y_words=words(2 * tile, lanes),
        z_words=words(2 * tile, lanes),
        out_words=words(2 * tile, lanes),
        sum_words=wide_sum_words + choose(0, 1) * words(4 * tile, 2 * lanes),
        wide_sum_words=wide_sum_words,
        sum_bits=choose(accumulator_bits, 48),
        accumulator_bits=accumulator_bits,
        mask_words=words(2 * columns, lanes),
        index_words=words(4 * lanes, 2),
        tables=choose(1, 2, 3),
        queue_words=choose(4, 8, 32),
        max_burst=choose(8, 16, 128),
        read_ahead=choose(8, 32, 256),
        memory_bytes=choose(16 << 20, 1 << 30),
    )
    b_stride = choose(1, 2)
    return engine.replace(
        b_stride=b_stride,
        b_words=engine.b_words + engine.b_words % (b_stride * columns),
        packing=choose(1, 2),
        transfer_bits=choose(8, 8, 16) if engine.port_bits <= 8 * min(lanes, rows) else 16,
        operand_bits=choose(9, 12, 16, 16),
        multiplier_bits=choose(18, 25),
        local_bytes=choose(0, 1024, 3072, 65536),
        rows=rows - choose(0, 2) * (rows > 4),
        columns=columns - choose(0, lanes) * (columns > 2 * lanes),
    )


def transposing_engine(seed):
    """A random engine whose stores transpose, as few do by chance. It needs four lanes and four rows."""
    engine = random_engine(seed)
    return engine.replace(
        transfer_bits=8, port_bits=min(engine.port_bits, 8 * min(engine.lanes, engine.a_banks))
    )


TRANSPOSING = {f"transposing-{seed}": transposing_engine(seed) for seed in (4, 7, 10, 22)}

UNEVEN = PRESETS["tiny"].replace(
    rows=5, columns=12, lanes=4, port_bits=64, y_words=256, z_words=256, wide_sum_words=512, local_bytes=2048
)
"""A small engine with local memory, whose sides are no powers of two, and whose loads deal."""

SMALL_PACKED = UNEVEN.replace(
    rows=6, port_bits=32, mask_words=256, packing=2, transfer_bits=8, b_stride=2, multiplier_bits=25
)
"""A small engine with every mode that `tiny` lacks, but for dealing."""
