"""Networks of different families from PyTorch, through both of its exporters, at 16 bits.

python -m benchmarks.accuracy.architectures [NAME ...]

Each is calibrated on the first 16 of its samples, and compared with PyTorch on the other 6. It needs
the `bench` extra, the Hugging Face hub, and the photographs in ACCEL_DATA.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import torchvision
import transformers

import accel
from accel.frontends.network import Input
from accel.frontends.torch import TorchModel
from accel.host.targets.samples import named_samples
from benchmarks.timing import print_table

SEEN, UNSEEN = 16, 6

SENTENCES = [
    "The river rose all night, and by morning the lower road was gone.",
    "What a dull and tiring film.",
    "She mended the clock with a hairpin and a drop of oil.",
    "Nobody expected the small team to win, least of all its own coach.",
    "I loved every minute of it!",
    "Trains to the coast leave at 7:15 and 9:40 on weekdays.",
    "Turn left at the church, then follow the wall downhill.",
    "The actors do their best, but the script gives them nothing.",
    "Prices rose by three per cent in the year to June.",
    "An honest, funny and surprisingly moving debut.",
    "Have you seen my keys anywhere?",
    "The committee will meet again when the report is ready.",
    "Snow closed the pass for eleven days.",
    "I would not recommend this hotel to anyone.",
    "Each leaf turns sunlight, water and air into sugar.",
    "They danced until the band packed up and went home.",
    "The soup was cold, the bread was stale, and the bill was wrong.",
    "A quiet, clever story about two brothers.",
    "Please send the signed form back before the end of March.",
    "Why does ice float, when most solids sink?",
    "He planted beans along the fence, as his mother always had.",
    "It was not as bad as I had feared.",
]
TOKENS = 16


class Case(NamedTuple):
    """`output` is the result that is kept and compared."""

    module: torch.nn.Module
    samples: dict[str, np.ndarray]
    output: str
    weights: str


def photographs(size: int) -> np.ndarray:
    files = sorted((Path(os.environ["ACCEL_DATA"]) / "photos").iterdir())
    settings = accel.PictureSettings(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    pictures = named_samples(files, {"x": Input((1, 3, size, size))}, settings)["x"]
    return pictures[np.random.default_rng(0).choice(len(files), SEEN + UNSEEN, replace=False)]


def sentences(model: str) -> dict[str, np.ndarray]:
    tokeniser = transformers.AutoTokenizer.from_pretrained(model)
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token
    found = tokeniser(SENTENCES, padding="max_length", truncation=True, max_length=TOKENS)
    return {name: np.array(found[name]) for name in ("input_ids", "attention_mask")}


def spectrograms(frames: int) -> np.ndarray:
    """Whisper's features of gliding, pulsing tones with harmonics, in noise."""
    random, rate = np.random.default_rng(0), 16_000
    time = np.arange(frames * rate // 100) / rate
    sounds = []
    for pitch, glide, pulse in random.uniform((90, -20, 2), (250, 40, 6), (SEEN + UNSEEN, 3)):
        phase = 2 * np.pi * (pitch + glide * time) * time
        tone = sum(random.uniform() / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 20))
        sounds.append(0.1 * tone * np.sin(np.pi * pulse * time) ** 2 + random.normal(0, 0.003, time.shape))
    extractor = transformers.WhisperFeatureExtractor()
    return extractor(sounds, sampling_rate=rate, return_tensors="np").input_features[..., :frames]


def from_timm(name: str, size: int, **options: Any) -> Case:
    module = timm.create_model(name, pretrained=True, **options)
    return Case(module, {"x": photographs(size)}, "output", f"timm/{name}")


def with_random_weights(module: torch.nn.Module, samples: dict[str, np.ndarray], output: str) -> Case:
    """Batch normalisation takes its statistics from the samples, or the signal would fade away."""
    torch.optim.swa_utils.update_bn([torch.from_numpy(x[:SEEN]) for x in samples.values()], module)
    return Case(module, samples, output, "random")


def shufflenet() -> Case:
    return with_random_weights(torchvision.models.shufflenet_v2_x0_5(), {"x": photographs(128)}, "output")


def squeezenet() -> Case:
    return with_random_weights(torchvision.models.squeezenet1_1(), {"x": photographs(128)}, "output")


def segformer() -> Case:
    module = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return with_random_weights(module, {"pixel_values": photographs(96)}, "logits")


def dinov2(name: str = "facebook/dinov2-small") -> Case:
    module = transformers.AutoModel.from_pretrained(name)
    return Case(module, {"pixel_values": photographs(84)}, "last_hidden_state", name)


def distilbert(name: str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english") -> Case:
    module = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return Case(module, sentences(name), "logits", name)


def gpt2(name: str = "distilbert/distilgpt2") -> Case:
    module = transformers.AutoModel.from_pretrained(name, use_cache=False)
    return Case(module, sentences(name), "last_hidden_state", name)


def whisper(name: str = "openai/whisper-tiny", positions: int = 50) -> Case:
    """The encoder, with the positions of the first second of its thirty."""
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
    encoder.config.max_source_positions = positions
    return Case(encoder, {"input_features": spectrograms(2 * positions)}, "last_hidden_state", name)


def lstm() -> Case:
    module = torch.nn.LSTM(80, 64, num_layers=2, batch_first=True, bidirectional=True)
    return Case(module, {"input": spectrograms(24).transpose(0, 2, 1)}, "output_0", "random")


CASES: dict[str, Callable[[], Case]] = {
    "EfficientNet": lambda: from_timm("efficientnet_b0.ra_in1k", 128),
    "ConvNeXt": lambda: from_timm("convnext_atto.d2_in1k", 128),
    "DenseNet": lambda: from_timm("densenet121.ra_in1k", 64),
    "Swin": lambda: from_timm("swin_tiny_patch4_window7_224.ms_in1k", 64, img_size=64),
    "ShuffleNet": shufflenet,
    "SqueezeNet": squeezenet,
    "SegFormer": segformer,
    "DINOv2": dinov2,
    "DistilBERT": distilbert,
    "GPT-2": gpt2,
    "Whisper": whisper,
    "LSTM": lstm,
}


def decibels(found: np.ndarray, expected: np.ndarray) -> float:
    right = expected.astype(np.float64)
    return float(20 * np.log10(np.linalg.norm(right) / np.linalg.norm(found.reshape(right.shape) - right)))


def outcome(case: Case, device: accel.Device, *, dynamo: bool) -> str:
    """The precision check's figure, and the worst unseen sample's against PyTorch."""
    seen, unseen = ({name: x[part] for name, x in case.samples.items()} for part in np.s_[:SEEN, SEEN:])
    try:
        target = accel.import_torch(case.module, seen, outputs=case.output, dynamo=dynamo)
        results = accel.run_target(target.on(unseen), device)
    except (accel.InputError, accel.PrecisionError) as error:
        return f"fails: {' '.join(str(error).split())[:300]}"
    expected = TorchModel(case.module, list(unseen), [case.output], keywords=True)(unseen)[case.output]
    worst = min(map(decibels, results.outputs[case.output], expected))
    saturated = f" ({results.saturated:,} saturated)" if results.saturated else ""
    return f"{target.precision.snr_db:.0f}, {worst:.0f}{saturated}"


def rows(names: list[str], device: accel.Device) -> Iterator[tuple[object, ...]]:
    for name in names:
        torch.manual_seed(0)
        case = CASES[name]()
        shape = " x ".join(map(str, next(iter(case.samples.values())).shape[1:]))
        yield name, case.weights, shape, *(outcome(case, device, dynamo=each) for each in (True, False))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with accel.open_device() as device:
        header = ["family", "weights", "input", "`dynamo=True`, dB", "`dynamo=False`, dB"]
        print_table(header, rows(sys.argv[1:] or list(CASES), device))
