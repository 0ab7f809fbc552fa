"""The options that say how pictures become a network's input."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from accel.host.targets.pictures.settings import PictureSettings


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"For pictures: {help}")


@dataclass(frozen=True)
class PictureOptions:
    size: Annotated[str | None, _option("SIDE|HxW", "their size, if the model leaves it open.")] = None
    pixels: Annotated[
        str | None,
        _option("BLACK:WHITE", "the model's black and white, before --mean and --std: 0:1, 0:255 or -1:1."),
    ] = None
    mean: Annotated[str | None, _option("A[,B,C]", "what is taken from each channel.")] = None
    std: Annotated[str | None, _option("A[,B,C]", "the deviation, which then divides each channel.")] = None
    order: Annotated[str | None, _option("rgb|bgr|grey", "the model's channels. Default: rgb.")] = None
    fit: Annotated[
        str | None, _option("HOW", "crop (the default), letterbox, pad (at the right and bottom) or stretch.")
    ] = None
    crop: Annotated[str | None, _option("SHARE", "how much of each side a crop keeps. Default: 1.")] = None
    border: Annotated[str | None, _option("GREY", "the borders' grey, 0 to 255. Default: 114.")] = None
    channels: Annotated[str | None, _option("first|last", "if the model's input leaves doubt.")] = None
    value_range: Annotated[
        str | None,
        _option("[BLACK:]WHITE", "the files' black and white, where they do not say: 4095.", "--range"),
    ] = None

    def settings(self) -> PictureSettings | None:
        from accel.host.targets.pictures.settings import PictureSettings

        options = asdict(self)
        return PictureSettings(**options) if any(each is not None for each in options.values()) else None
