"""A whole training run: from clips to a model file, with checkpoints on the way."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.files import check_output, claiming
from accel.host.devices import Device, device_for
from accel.host.files.video import Clip, find_clips
from accel.host.files.video.discovery import Inputs, files_of
from accel.host.files.video.screening import Progress, check_clips, silent
from accel.host.workloads.isa.checkpoint import Checkpoint, Snapshot
from accel.host.workloads.isa.descent import Rule, momentum_rule
from accel.host.workloads.isa.model import IsaModel, TrainedLayer
from accel.host.workloads.isa.patches import volumes
from accel.host.workloads.isa.patches.sampling import Reservoir
from accel.host.workloads.isa.recipes import load_recipe
from accel.host.workloads.isa.stack import DivergedError, train_layer

Reader = Callable[[Clip, str, Recipe], Iterable[volumes.Volume]]

_RESUME_CURE = "restore them, or train to another output path"


def train(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    recipe: str | Path | Recipe = "full",
    depth: Inputs | None = None,
    backend: str | Device | None = None,
    engine: str | Path | None = None,
    seed: int = 0,
    resume: bool = False,
    skip_bad: bool = False,
    rule: Rule = momentum_rule,
    progress: Progress = silent,
) -> IsaModel:
    """Learn a stack of ISA layers from unlabelled clips, one for colour or grey and one for depth.

    Args:
        inputs: Paths, arrays of frames or clips, as for `find_clips`. That also takes their modality and
            range, where the files do not say.
        output: The `.accel` file to write. A checkpoint is kept beside it until the run ends.
        recipe: `full`, `small`, `actor`, `profile`, `scene`, `actions`, a TOML file or a `Recipe`.
        depth: The depth recordings that go with the inputs.
        backend: A backend's name or an open device. Default: that of `open_device`.
        engine: The preset or TOML file that the backend `rtl` simulates.
        seed: Seeds the patches that are drawn and the starting weights.
        resume: Go on from the checkpoint of `output`, to the same bits as an unbroken run.
        skip_bad: Leave out the clips that cannot be used. `source["skipped"]` of the model lists them.
        rule: The learning rule: from the weights, a minibatch, the rate and a `LayerRecipe` to a `Step`.
        progress: Called with a stage's name, how much of it is done, its total and a remark.

    Returns:
        The trained model. One seed gives the same bits on every backend.

    Raises:
        InputError: A clip, the recipe or the output cannot be used, or training diverged.
        UnavailableError: The backend is not installed.

    Example:
        >>> clips = accel.camera_clips(frames=12, height=24, width=32).values()
        >>> layer = accel.LayerRecipe((2, 4, 4), (1, 2, 2), units=8, steps=20, batch=32)
        >>> model = accel.train(clips, recipe=accel.Recipe((layer,), 400, components=0), backend="numpy")
        >>> model.layers[0].filters.shape
        (8, 32)
    """
    settings = load_recipe(recipe)
    clips = find_clips(inputs, depth)
    checkpoint = Checkpoint(Path(output) if output else None)
    if output:
        check_output(Path(output), [*files_of(clips), *([] if isinstance(recipe, Recipe) else [recipe])])
    source: dict[str, Any] = {"seed": seed, "rule": getattr(rule, "__name__", type(rule).__name__)}
    with claiming(output) if output else nullcontext():
        earlier = checkpoint.read(resume)
        if earlier:
            before = _settings(earlier.model.recipe, earlier.model.source)
            _check_unchanged(before, _settings(settings, source))
        with device_for(backend, engine) as device:
            check = partial(_check, recipe=settings, decode=skip_bad)
            usable, skipped = check_clips(clips, check, skip_bad=skip_bad, progress=progress)
            samples = sample(list(usable), settings, seed, progress)
            content = {modality: reservoir.content.hexdigest() for modality, reservoir in samples.items()}
            source |= {"clips": len(usable), "skipped": skipped, "content": content}
            if earlier and earlier.model.source["content"] != content:
                raise InputError(
                    f"cannot resume: the inputs have changed since the run began; {_RESUME_CURE}"
                )
            return train_stacks(device, settings, samples, source, rule, progress, checkpoint, earlier)


def _check(clip: Clip, recipe: Recipe, *, decode: bool) -> None:
    """Raise if a clip cannot be trained on, before any long work."""
    frames = clip.frame_count
    for recording in volumes.recordings(clip).values():
        volumes.check_size(recording, recipe)
        if decode:
            # Damage inside a video shows only when it is decoded, and sampling cannot leave a clip out.
            deque(recording.frames(recording.header.mode, (8, 8)), maxlen=0)
    if frames < (needed := 2 if recipe.focus else recipe.reach[0]):
        raise InputError(
            f"{clip.path}: is too short: a patch spans {needed} frames, and it has {frames}; "
            "use longer video or a recipe with shorter windows"
        )


def sample(
    clips: Sequence[Clip],
    recipe: Recipe,
    seed: int,
    progress: Progress = silent,
    read: Reader = volumes.volumes,
) -> dict[str, Reservoir]:
    """Each modality's patches, drawn across all the clips."""
    samples = {}
    for modality in volumes.stacks(recipe, volumes.modalities(clips)):
        reservoir = samples[modality] = Reservoir(recipe.of(modality), np.random.default_rng(seed))
        # One volume is added while the next is decoded.
        with ThreadPoolExecutor(1) as helper:
            adding = helper.submit(lambda: None)
            for done, clip in enumerate(clips, 1):
                for volume in read(clip, modality, recipe):
                    adding.result()
                    adding = helper.submit(reservoir.add, volume.levels)
                progress(f"sampling {modality}", done, len(clips), "")
            adding.result()
        if reservoir.moving < (needed := 2 * max(layer.units for layer in recipe.layers)):
            others = f" (and {len(clips) - 1} more)" if len(clips) > 1 else ""
            raise InputError(
                f"{volumes.recording(clips[0], modality).path}{others}: is featureless or still: "
                f"{reservoir.moving} patches show any motion, and training needs {needed}; "
                "use video in which something with edges moves"
            )
    return samples


def train_stacks(
    device: Device,
    recipe: Recipe,
    samples: Mapping[str, Reservoir],
    source: dict[str, Any],
    rule: Rule = momentum_rule,
    progress: Progress = silent,
    checkpoint: Checkpoint | None = None,
    earlier: Snapshot | None = None,
) -> IsaModel:
    """Train each layer of each modality on its sampled patches, going on from `earlier` if there is one."""
    checkpoint = checkpoint or Checkpoint(None)
    layers: list[TrainedLayer] = list(earlier.model.layers) if earlier else []
    begun = (layers.pop(), earlier.states) if earlier and earlier.states else None
    try:
        for modality, reservoir in samples.items():
            while len(below := [x for x in layers if x.modality == modality]) < len(recipe.layers):
                stages = train_layer(
                    device,
                    recipe,
                    modality,
                    below,
                    reservoir.patches,
                    seed=source["seed"],
                    rule=rule,
                    begun=begun,
                    progress=progress,
                )
                for layer, states in stages:
                    checkpoint.update(Snapshot(IsaModel(recipe, (*layers, layer), source), states or {}))
                layers.append(layer)
                begun = None
    except DivergedError:
        checkpoint.discard()
        raise
    except BaseException:
        checkpoint.flush()
        raise
    model = IsaModel(recipe, tuple(layers), source)
    checkpoint.finish(model)
    return model


def _settings(recipe: Recipe, source: Mapping[str, Any]) -> dict[str, Any]:
    """All that a resumed run must share with the first, under the names that a message gives."""
    values = asdict(recipe) | {"seed": source["seed"], "rule": source["rule"], "layers": len(recipe.layers)}
    for number, layer in enumerate(recipe.layers, 1):
        values |= {f"layer {number}'s {name}": value for name, value in asdict(layer).items()}
    return values


def _check_unchanged(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for name, value in before.items():
        if now.get(name) != value:
            raise InputError(
                f"cannot resume: the settings have changed ({name} was {value}, and is {now.get(name)}); "
                f"{_RESUME_CURE}"
            )
