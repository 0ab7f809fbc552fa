"""`accel image OP`."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from accel.host.cli.common import (
    DEFAULT_ENGINE,
    Backend,
    Engine,
    Json,
    OptionalOutput,
    Seed,
    ValueRange,
    finish,
    ran_on,
    table,
)
from accel.host.cli.options import sharing

if TYPE_CHECKING:
    from accel.host.workloads.imaging.job import ImageJob

Image = Annotated[Path, Argument(help="A grey or colour picture of 8 or 16 bits, or a .npy file.")]
Size = Annotated[int, Option(help="The window's side, in pixels.")]
Border = Annotated[str, Option(help="reflect, symmetric, replicate, wrap or constant (black).")]
OuterPixels = Annotated[str, Option(help="ignore, reflect, symmetric, replicate, wrap or constant (black).")]
Shape = Annotated[str, Option(help="rectangle, cross or ellipse.")]
Cell = Annotated[int, Option(help="A cell's side, in pixels.")]

Findings = dict[str, list[dict[str, Any]]]


def add(job: ImageJob, first: Image, second: Image) -> None:
    """Add two pictures. The sum stops at white."""
    job.transform("add", [first, second])


def blend(
    job: ImageJob,
    first: Image,
    second: Image,
    alpha: Annotated[float, Option(help="The first picture's weight, from 0 to 1.")] = 0.5,
) -> None:
    """Mix two pictures."""
    job.transform("blend", [first, second], alpha=alpha)


def gradient(
    job: ImageJob,
    image: Image,
    kernel: Annotated[str, Option(help="sobel, central or backward.")] = "sobel",
    border: Border = "reflect",
) -> None:
    """The magnitude of the gradient. A picture stops at white; .npy holds all of it."""
    job.transform("gradient_magnitude", [image], kernel=kernel, border=border)


def mean(job: ImageJob, image: Image, size: Size = 3, border: Border = "reflect") -> None:
    """The mean of a square window."""
    job.transform("mean", [image], size=size, border=border)


def gaussian(
    job: ImageJob,
    image: Image,
    sigma: Annotated[float | None, Option(help="In pixels. Default: OpenCV's for the size, or 1.")] = None,
    size: Annotated[int | None, Option(help="The window's side. Default: OpenCV's for the sigma.")] = None,
    border: Border = "reflect",
) -> None:
    """Gaussian blur."""
    job.transform("gaussian", [image], sigma=sigma, size=size, border=border)


def laplacian(job: ImageJob, image: Image, border: Border = "reflect") -> None:
    """The five-point Laplacian. A picture shows its absolute value; .npy keeps the sign."""
    job.transform("laplacian", [image], border=border)


def erode(
    job: ImageJob, image: Image, size: Size = 3, shape: Shape = "rectangle", border: OuterPixels = "ignore"
) -> None:
    """The minimum of a window."""
    job.transform("erode", [image], size=size, shape=shape, border=border)


def dilate(
    job: ImageJob, image: Image, size: Size = 3, shape: Shape = "rectangle", border: OuterPixels = "ignore"
) -> None:
    """The maximum of a window."""
    job.transform("dilate", [image], size=size, shape=shape, border=border)


def diffuse(
    job: ImageJob,
    image: Image,
    strength: Annotated[float, Option(help="The weight of smoothness against the picture.")] = 1.0,
    iterations: Annotated[int | None, Option(help="Default: enough to converge.")] = None,
    solver: Annotated[str, Option(help="gauss-seidel (red-black) or jacobi.")] = "gauss-seidel",
) -> None:
    """Smooth by diffusion."""
    job.transform("diffuse", [image], strength=strength, iterations=iterations, solver=solver)


def corners(
    job: ImageJob,
    image: Image,
    count: Annotated[int, Option(min=1, help="The most corners.")] = 500,
    quality: Annotated[float, Option(help="The least response, as a share of the best.")] = 0.01,
    spacing: Annotated[float, Option(help="The least distance between corners.")] = 5.0,
    size: Size = 3,
    harris: Annotated[float | None, Option(help="Use Harris's measure, with this constant (0.04).")] = None,
) -> Findings:
    """List the strongest corners. -o takes .csv, or a picture to mark them on."""
    return {"corners": job.corners(image, count, quality, spacing, size=size, harris=harris)}


def hog(
    job: ImageJob,
    image: Image,
    cell: Cell = 8,
    block: Annotated[int, Option(help="A block's side, in cells.")] = 2,
    orientations: int = 9,
) -> None:
    """Histograms of oriented gradients, as .npy."""
    job.describe(image, cell=cell, block=block, orientations=orientations)


def detect(
    job: ImageJob,
    image: Image,
    template: Annotated[Path | None, Option(help="A picture of the target, at its smallest size.")] = None,
    weights: Annotated[Path | None, Option(help="A linear classifier: .npy, shaped as `hog` writes.")] = None,
    bias: Annotated[float, Option(help="Added to every score.")] = 0.0,
    threshold: Annotated[float | None, Option(help="Default: 0.5 for a template, 0 for weights.")] = None,
    step: Annotated[float, Option(help="The ratio between scales.")] = 1.2,
    cell: Cell = 8,
) -> Findings:
    """Find a target at any scale, by HOG. -o takes .csv, or a picture to draw the boxes on."""
    found = job.detect(image, template, weights, threshold, bias=bias, step=step, cell=cell)
    return {"detections": [dataclasses.asdict(detection) for detection in found]}


def stereo(
    job: ImageJob,
    left: Image,
    right: Image,
    disparities: Annotated[int, Option(help="Shifts to try, from 0.")] = 64,
    block: Size = 11,
) -> None:
    """Disparity by block matching: pixels in .npy, or 256ths of a pixel in a 16-bit picture."""
    job.stereo(left, right, disparities, block)


@dataclasses.dataclass(frozen=True)
class Shared:
    output: OptionalOutput = None
    value_range: ValueRange = None
    backend: Backend = None
    engine: Engine = DEFAULT_ENGINE
    seed: Seed = 0
    as_json: Json = False


def _command(operator: Callable[..., Findings | None]) -> Callable[..., None]:
    @sharing(Shared)
    @functools.wraps(operator)
    def command(shared: Shared, **options: Any) -> None:
        from accel.host.devices import open_device
        from accel.host.workloads.imaging.job import ImageJob

        start, output = time.perf_counter(), shared.output
        options = {name: x.strip().lower() if isinstance(x, str) else x for name, x in options.items()}
        with open_device(shared.backend, engine=shared.engine) as device:
            job = ImageJob(device, output, shared.value_range)
            findings = operator(job, **options) or {}
        seconds = time.perf_counter() - start
        lines = [_listing(name, rows) for name, rows in findings.items()]
        if output:
            lines.append(f"wrote {output}")
        result = {"digest": job.digest, "seconds": seconds, **ran_on(device, shared.seed), "output": output}
        finish(findings | result, shared.as_json, *lines)

    return command


def _listing(name: str, rows: list[dict[str, Any]]) -> str:
    cells = [
        [f"{value:.4g}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows
    ]
    return table(list(rows[0]), cells) if rows else f"no {name}"


def _group() -> typer.Typer:
    group = typer.Typer(no_args_is_help=True, help="Run an image operator on files.")
    filters = (add, blend, gradient, mean, gaussian, laplacian, erode, dilate, diffuse)
    for operator in (*filters, corners, hog, detect, stereo):
        group.command()(_command(operator))
    return group


image = _group()
