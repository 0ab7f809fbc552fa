"""TFLite models as targets."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from accel.frontends.tflite.network import read_network
from accel.host.targets.pictures.settings import PictureSettings
from accel.host.targets.samples import Samples
from accel.host.targets.sources.networks import import_network, tensor_names
from accel.host.targets.target import Target
from accel.ir.format import OPERAND_BITS


def import_tflite(
    model: str | Path,
    calibration: Samples | None = None,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    seed: int = 0,
    outputs: str | Sequence[str] | None = None,
    pictures: PictureSettings | None = None,
    real: bool = False,
) -> Target:
    """Turn a TFLite model into a program. A quantised model keeps its own scales.

    Args:
        model: The `.tflite` file.
        calibration: Real inputs, as `import_onnx` takes them. A fully quantised model needs none.
        bits: For layers that the model leaves in float: 16, or 8 wherever the result survives it.
        min_snr: The floor, in dB above the error against float64. The default is 40, or 20 at 8 bits.
        seed: Seeds the inputs, if there are no samples.
        outputs: The names of tensors at which to cut the model. What follows them need not be supported.
        pictures: How pictures become the model's input, now or when it is run.
        real: Take and give the real values that quantised inputs and outputs stand for. Otherwise they are
            the model's integers, as in LiteRT.

    Returns:
        A target with the program and the samples.

    Raises:
        PrecisionError: If no precision brings the program up to the floor.
        InputError: If the file is damaged or has unsupported operators, or the samples do not fit it.
    """
    network = read_network(Path(model), tensor_names(outputs), real=real)
    return import_network(network, calibration, bits=bits, min_snr=min_snr, seed=seed, pictures=pictures)
