"""The options that say how pictures become a network's input."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from accel.host.targets.pictures.settings import PictureSettings


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Pictures as inputs")


@dataclass(frozen=True)
class PictureOptions:
    size: Annotated[str | None, _option("SIDE|HxW", "Their size, if the model leaves it open.")] = None
    pixels: Annotated[
        str | None,
        _option("BLACK:WHITE", "The model's black and white, before --mean and --std: 0:1, 0:255 or -1:1."),
    ] = None
    mean: Annotated[str | None, _option("A[,B,C]", "Subtracted from each channel.")] = None
    std: Annotated[str | None, _option("A[,B,C]", "The deviation, which then divides each channel.")] = None
    order: Annotated[str | None, _option("rgb|bgr|grey", "The model's channels. Default: rgb.")] = None
    fit: Annotated[
        str | None, _option("HOW", "crop (the default), letterbox, pad (at the right and bottom) or stretch.")
    ] = None
    crop: Annotated[str | None, _option("SHARE", "How much of each side a crop keeps. Default: 1.")] = None
    border: Annotated[str | None, _option("GREY", "The borders' grey, 0 to 255. Default: 114.")] = None
    channels: Annotated[str | None, _option("first|last", "If the model's input does not show it.")] = None
    value_range: Annotated[
        str | None,
        _option("[BLACK:]WHITE", "The files' black and white, where they do not say: 4095.", "--range"),
    ] = None

    def settings(self) -> PictureSettings | None:
        from accel.host.targets.pictures.settings import PictureSettings

        options = asdict(self)
        return PictureSettings(**options) if any(each is not None for each in options.values()) else None
