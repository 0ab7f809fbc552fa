"""The target `sharpen`."""

from numpy.random import Generator

import accel
from accel import imaging
from accel_sharpen.algorithm import sharpen


def target(random: Generator, size: int = 64, amount: float = 1.0) -> accel.Target:
    """The program on a seeded picture, for `accel check`, `sim`, `report` and the rest."""
    graph = accel.Graph({"sharp": sharpen(accel.input("image", (size, size), imaging.UINT8), amount)})
    return accel.Target(graph.compile(), {"image": imaging.scenes.texture(random, (size, size))}, graph)
