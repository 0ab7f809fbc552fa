"""The shape of a stack and how it is trained."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from accel.errors import InputError

Triple = tuple[int, int, int]
"""Along time, height and width."""

LARGEST_WINDOW = 8192
"""Values in a window. Their covariance then takes 512 MiB."""

LARGEST_SAMPLE = 1 << 33
"""Bytes of patches."""


def _check_range(name: str, value: float | Triple, low: float, high: float) -> None:
    if not all(low <= each <= high for each in (value if isinstance(value, tuple) else [value])):
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value}")


@dataclass(frozen=True)
class LayerRecipe:
    """The shape of one ISA layer, and its optimiser's settings.

    Extents are (time, y, x), in positions of the layer below, which for layer 1 are pixels.

    Args:
        window: What each unit sees.
        stride: The step from one position of this layer to the next.
        units: The filters, which are the rows of W. Windows are whitened to as many dimensions.
        subspace: How many units are pooled into each output. It must divide `units`.
        spacing: The step between the positions inside a window: its dilation.
        steps: The optimiser's steps.
        batch: The patches in each step.
        rate: The first step's learning rate, from which it decays as a cosine.
        momentum: The share of each step's velocity that the next keeps.
        motion_only: Each input loses its mean over the window's time, so that nothing still gets a response.

    Raises:
        InputError: A setting is outside its limits.
    """

    window: Triple
    stride: Triple
    units: int
    subspace: int = 1
    spacing: Triple = (1, 1, 1)
    steps: int = 1000
    batch: int = 512
    rate: float = 0.1
    momentum: float = 0.9
    motion_only: bool = False

    def __post_init__(self) -> None:
        for name in ("window", "stride", "spacing", "subspace"):
            _check_range(name, getattr(self, name), 1, 64)
        _check_range("units", self.units, 2, 2048)
        _check_range("steps", self.steps, 0, 10_000_000)
        _check_range("batch", self.batch, 1, 65536)
        _check_range("rate", self.rate, 0.001, 0.5)
        _check_range("momentum", self.momentum, 0, 0.99)
        if self.motion_only and self.window[0] < 2:
            raise InputError("motion_only needs a window of two frames or more")
        if self.units % self.subspace:
            raise InputError(f"units ({self.units}) must be a multiple of subspace ({self.subspace})")

    @property
    def outputs(self) -> int:
        """The values at each position: one for each subspace."""
        return self.units // self.subspace

    def reach(self, positions: Triple) -> Triple:
        """Find the receptive field of a block of this layer's positions.

        Args:
            positions: The block's extent.

        Returns:
            The extent that it needs of the layer below.
        """
        t, y, x = (
            (count - 1) * stride + (window - 1) * spacing + 1
            for count, stride, window, spacing in zip(positions, self.stride, self.window, self.spacing)
        )
        return t, y, x


@dataclass(frozen=True)
class Recipe:
    """A stack of ISA layers, and how clips are prepared for it.

    Args:
        layers: One to four layers, from the pixels upwards.
        patches: How many are drawn from the clips to learn from.
        size: Frames with a longer short side are reduced to this one.
        colour: Read red, green and blue, and not grey.
        focus: (frames, height, width) to which each few seconds are scaled, once cropped to the actor.
            None leaves clips whole.
        activation: Responses are `clip`ped at 1, or go under a square `root`.
        components: The whitened inputs of the last layer that join its outputs in the descriptor.
        view: What a focus shows: the `actor`; the actor's `profile`, which only depth has; or the whole
            `scene`, which keeps its own length at 25 frames a second.
        joint: Learn one stack over colour and depth together, which must show the same field of view.

    Raises:
        InputError: A setting is outside its limits, or a layer has too many units for its window.

    Example:
        >>> first = accel.LayerRecipe(window=(4, 8, 8), stride=(2, 2, 2), units=32)
        >>> second = accel.LayerRecipe(window=(2, 2, 2), stride=(1, 1, 1), units=16, subspace=2)
        >>> recipe = accel.Recipe((first, second), components=8)
        >>> recipe.reach, recipe.descriptor_length
        ((6, 10, 10), 16)
    """

    layers: tuple[LayerRecipe, ...]
    patches: int = 100_000
    size: int = 240
    colour: bool = False
    focus: Triple | None = None
    activation: Literal["clip", "root"] = "clip"
    components: int = 100
    view: Literal["actor", "profile", "scene"] = "actor"
    joint: bool = False

    def __post_init__(self) -> None:
        _check_range("the number of layers", len(self.layers), 1, 4)
        _check_range("size", self.size, max(self.reach[1:]) if not self.focus else 8, 4096)
        _check_range("components", self.components, 0, self.layers[-1].units)
        _check_range("the frames that a patch spans", self.reach[0], 2, 256)
        if self.focus:
            _check_range("focus", self.focus, 2, 128)
        elif self.view != "actor":
            raise InputError(f"the view '{self.view}' needs a focus")
        if self.joint and self.view == "profile":
            raise InputError("a profile shows depth alone, so it cannot be joint")
        fewest_patches = 2 * max(max(layer.batch, layer.units) for layer in self.layers)
        most_patches = LARGEST_SAMPLE // (math.prod(self.reach) * self.channels)
        _check_range("patches", self.patches, fewest_patches, most_patches)
        for index, layer in enumerate(self.layers):
            inputs = self.inputs(index)
            _check_range(f"the values in layer {index + 1}'s window", inputs, layer.units + 1, LARGEST_WINDOW)

    @property
    def channels(self) -> int:
        """Of a pixel: 3 in colour and 1 in grey, and one more for depth in a joint stack."""
        return (3 if self.colour else 1) + self.joint

    @property
    def has_fixed_length(self) -> bool:
        """Whether each few seconds are scaled to one number of frames."""
        return bool(self.focus) and self.view != "scene"

    def seen_as(self, view: str) -> Recipe:
        """Adapt a recipe that has a focus on the actor to another view.

        Args:
            view: `actor`, `profile` or `scene`.

        Returns:
            The same layers. A scene is wider and grey, and its first layer sees only motion: a still
            background tells which camera it is, and not what happens.
        """
        if view == "profile":
            return replace(self, view="profile", joint=False)
        if view == "actor" or not self.focus:
            return self
        (frames, rows, columns), (first, *others) = self.focus, self.layers
        focus = frames, min(rows * 6 // 5, 128), min(columns * 8 // 5, 128)
        layers = (replace(first, motion_only=first.window[0] > 1), *others)
        return replace(self, view="scene", focus=focus, colour=False, layers=layers)

    @property
    def reach(self) -> Triple:
        """The frames, rows and columns that one descriptor sees: its receptive field."""
        return reach(self.layers)

    @property
    def stride(self) -> Triple:
        """The frames, rows and columns from one descriptor to the next."""
        t, y, x = (far - near for far, near in zip(reach(self.layers, (2, 2, 2)), self.reach))
        return t, y, x

    @property
    def descriptor_length(self) -> int:
        """The last layer's outputs, and the whitened components beside them."""
        return self.layers[-1].outputs + self.components

    def of(self, modality: str) -> Recipe:
        """Adapt the recipe to one modality's stack.

        Args:
            modality: `image`, `depth` or `joint`.

        Returns:
            The same recipe, but without colour for depth.
        """
        return replace(self, colour=False) if self.colour and modality == "depth" else self

    def inputs(self, index: int) -> int:
        """Count the values in a layer's window.

        Args:
            index: The layer, counted from 0.

        Returns:
            The window's positions times the outputs of the layer below, or times a pixel's channels.
        """
        t, y, x = self.layers[index].window
        return t * y * x * (self.layers[index - 1].outputs if index else self.channels)


def reach(layers: tuple[LayerRecipe, ...], positions: Triple = (1, 1, 1)) -> Triple:
    """The pixels that give so many positions of the last layer."""
    for layer in reversed(layers):
        positions = layer.reach(positions)
    return positions


RECIPES = {
    "full": Recipe(
        layers=(
            LayerRecipe((10, 16, 16), (4, 4, 4), units=300, subspace=1, steps=2000, rate=0.05),
            LayerRecipe((2, 2, 2), (2, 2, 2), units=200, subspace=2, steps=2000),
        ),
    ),
    "small": Recipe(
        layers=(
            LayerRecipe((4, 8, 8), (2, 2, 2), units=32, subspace=1, steps=200, batch=128, rate=0.05),
            LayerRecipe((2, 2, 2), (2, 2, 2), units=16, subspace=2, steps=160, batch=128),
        ),
        patches=2304,
        size=60,
        components=8,
    ),
    "actions": Recipe(
        layers=(
            LayerRecipe((6, 6, 6), (2, 1, 1), units=64, subspace=1, steps=400),
            LayerRecipe((2, 2, 2), (1, 1, 1), units=64, subspace=4, spacing=(2, 2, 2), steps=400, rate=0.2),
        ),
        patches=23_040,
        size=120,
        colour=True,
        focus=(32, 20, 20),
        activation="root",
        components=56,
    ),
}
RECIPES["actor"] = replace(
    RECIPES["actions"], layers=(LayerRecipe((8, 8, 8), (2, 1, 1), units=64, steps=400),), components=0
)
RECIPES |= {view: RECIPES["actor"].seen_as(view) for view in ("profile", "scene")}
