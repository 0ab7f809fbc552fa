"""`accel sharpen`. `accel --help` imports this module, so slow imports wait until the command runs."""

from pathlib import Path
from typing import Annotated

import typer

import accel


def command(
    picture: Path,
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the result.")],
    amount: Annotated[float, typer.Option(help="How much detail to add.")] = 1.0,
    backend: Annotated[str | None, typer.Option(help="Where to run, as in `accel doctor`.")] = None,
) -> None:
    """Sharpen a picture, in 8-bit grey."""
    from PIL import Image

    from accel_sharpen.algorithm import sharpen

    accel.refuse_overwriting(output, [picture])
    with accel.open_device(backend) as device:
        with accel.imaging.Pipeline(lambda image: sharpen(image, amount), device) as pipeline:
            Image.fromarray(pipeline(accel.read_image(picture))).save(output)
    print(f"wrote {output}")
