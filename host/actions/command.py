"""`accel actions fit`, `eval` and `predict`."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from accel.errors import InputError
from accel.host.cli.common import (
    DEFAULT_ENGINE,
    Backend,
    Engine,
    Json,
    Modality,
    Output,
    Scheduler,
    Seed,
    ValueRange,
    finish,
    note,
    ran_on,
    table,
)
from accel.host.cli.options import sharing
from accel.host.cli.progress import showing_progress
from accel.host.workloads.isa.command import Clips, Depth, SkipBad, note_skipped

if TYPE_CHECKING:
    from accel.host.actions.cache import VolumeCache
    from accel.host.actions.datasets import Example
    from accel.host.actions.evaluation import Evaluation
    from accel.host.actions.settings import Settings
    from accel.host.devices import Device
    from accel.host.files.video.screening import Progress

Dataset = Annotated[
    Path, typer.Argument(help="A folder for each class, a CSV, or clips named as in KTH or MSR Action3D.")
]

actions = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Recognise actions in video.")


@dataclass(frozen=True)
class Running:
    """The options of every `actions` command."""

    depth: Depth = None
    modality: Modality = None
    value_range: ValueRange = None
    skip_bad: SkipBad = False
    backend: Backend = None
    engine: Engine = DEFAULT_ENGINE
    scheduler: Scheduler = None
    as_json: Json = False

    @contextmanager
    def opened(self) -> Iterator[tuple[Device, Progress]]:
        from accel.host.devices import open_device

        with (
            open_device(self.backend, engine=self.engine, scheduler=self.scheduler) as device,
            showing_progress() as progress,
        ):
            yield device, progress


@dataclass(frozen=True)
class Learning(Running):
    """The options of those that learn."""

    recipe: Annotated[str, typer.Option(help="The features' recipe: a built-in one or a TOML file.")] = (
        "actor"
    )
    views: Annotated[
        str | None, typer.Option(help="Some of actor,profile,scene. Default: all that the clips allow.")
    ] = None
    stack: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="MODEL", help="Use a model from `accel train` as it is. Repeat for several views."
        ),
    ] = None
    classifier: Annotated[
        str, typer.Option(help="vlad, or published: a bag of 3,000 words and a chi-square SVM.")
    ] = "vlad"
    features: Annotated[str, typer.Option(help="isa, or attention: sparse codes at interest points.")] = "isa"
    seed: Seed = 0

    def read(self, dataset: Path) -> tuple[Settings, list[Example], list[str | Path]]:
        """The settings, the labelled clips, and every file that they come from."""
        from accel.host.actions.datasets import read_dataset
        from accel.host.actions.settings import Settings
        from accel.host.files.video.discovery import files_of

        settings = Settings.named(
            self.recipe,
            self.classifier,
            self.features,
            seed=self.seed,
            views=self.views,
            stacks=self.stack or (),
        )
        examples = read_dataset(dataset, self.depth, modality=self.modality, value_range=self.value_range)
        settings_files = self.stack or []
        return (
            settings,
            examples,
            [dataset, self.recipe, self.engine, *settings_files, *files_of(x.clip for x in examples)],
        )

    def usable(
        self, examples: list[Example], settings: Settings, progress: Progress
    ) -> tuple[list[Example], VolumeCache, list[str]]:
        """The examples that can be read, the cache that holds them, and the messages of the others."""
        from accel.host.actions.cache import VolumeCache
        from accel.host.workloads.isa.patches.volumes import modalities

        cache, clips = VolumeCache(), [example.clip for example in examples]
        usable, skipped = cache.preload(clips, settings.streams, skip_bad=self.skip_bad, progress=progress)
        modalities(usable)
        note_skipped(skipped)
        kept = set(usable)
        return [example for example in examples if example.clip in kept], cache, skipped


@actions.command()
@sharing(Learning)
def fit(options: Learning, dataset: Dataset, output: Output) -> None:
    """Learn features and a classifier from labelled clips."""
    from accel.files import check_output
    from accel.host.actions.model import ActionModel
    from accel.host.actions.settings import view_name

    started = time.perf_counter()
    settings, examples, inputs = options.read(dataset)
    check_output(output, inputs)
    if held_out := sum(example.split in ("val", "test") for example in examples):
        note(f"learning from the training clips; the {held_out} for validation or testing are left out")
        examples = [example for example in examples if example.split == "train"]
    with options.opened() as (device, progress):
        examples, cache, skipped = options.usable(examples, settings, progress)
        clips, labels = [example.clip for example in examples], [example.label for example in examples]
        model = ActionModel.fit(device, clips, labels, cache, settings, progress)
    model.save(output)
    seconds = time.perf_counter() - started
    result = {"clips": len(clips), "labels": model.labels, "digest": model.features.digest}
    views = [
        (view_name(view.recipe), weight) for view, weight in zip(model.features.views, model.features.weights)
    ]
    finish(
        result | {"views": views, "seconds": seconds, "skipped": skipped, **ran_on(device, options.seed)},
        options.as_json,
        f"learned {len(model.labels)} actions from {len(clips)} clips in {seconds:.1f} s, on {device.name}",
        f"it looks at: {', '.join(f'{name} {weight:.0%}' for name, weight in views)}",
        f"wrote {output}",
    )


@actions.command("eval")
@sharing(Learning)
def evaluate(
    options: Learning,
    dataset: Dataset,
    test_subjects: Annotated[
        str | None,
        typer.Option(help="Such as 2,4,6. Default: the data set's own split, or else each subject in turn."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            help="The confusion matrix's picture: .png, .svg or .pdf. "
            "Default: confusion.png, numbered if that exists.",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Repeat with so many seeds.")] = 1,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also measure random filters, and what learning gains on them.")
    ] = False,
) -> None:
    """Fit everything on some of the clips, and measure the accuracy on the others."""
    from accel.files import refuse_overwriting, unused_name
    from accel.host.actions import evaluation
    from accel.host.actions.datasets import PARTS, with_random_parts

    started = time.perf_counter()
    if output and (output.suffix.lower() not in (".png", ".svg", ".pdf") or output.is_dir()):
        raise InputError(f"{output}: name the confusion matrix's picture like confusion.png")
    settings, examples, inputs = options.read(dataset)
    untrained = settings.with_random_filters() if baseline else None
    if output:
        refuse_overwriting(output, inputs)
    subjects = None if test_subjects is None else re.split("[,;]", test_subjects)
    split = "subjects"
    if subjects is None and examples[0].split:
        split = "given"
        train, test = evaluation.given_fold(examples)
        note(f"the data set has its own split: learning from train, and testing on {test[0].split}")
        examples = train + test
    elif subjects is None and not any(example.subject for example in examples):
        split = "clips"
        note(f"no clip names its subject, so each of {PARTS} parts of the clips is left out in turn")
        examples = with_random_parts(examples, options.seed)
    evaluation.folds(examples, subjects)  # Wrong subjects are named before the clips are read.
    with options.opened() as (device, progress):
        examples, cache, skipped = options.usable(examples, settings, progress)
        measured = evaluation.evaluate(device, examples, subjects, cache, settings, progress, seeds)
        random = untrained and evaluation.evaluate(
            device, examples, subjects, cache, untrained, progress, seeds
        )
    with nullcontext(output) if output else unused_name(Path("confusion.png")) as picture:
        evaluation.save_confusion(measured, picture)
    seconds, counts = time.perf_counter() - started, measured.confusion
    low, high = evaluation.interval(measured.right)
    comparison, remarks = _against_random(measured, random) if random else ({}, [])
    result = {
        "accuracy": measured.accuracy,
        "interval": [low, high],
        "accuracies": measured.right.mean(1).tolist(),
        **comparison,
        "train_clips": measured.train_clips,
        "test_clips": len(measured.truth),
        "confusion": counts.tolist(),
        "labels": measured.labels,
        "split": split,
        "picture": picture,
        "seconds": seconds,
        "skipped": skipped,
        **ran_on(device, options.seed),
    }
    finish(
        result,
        options.as_json,
        table(("action", "right", "clips"), zip(measured.labels, counts.diagonal(), counts.sum(1))),
        f"accuracy {measured.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}) "
        f"on {len(measured.truth)} clips, after learning from {measured.train_clips}, in {seconds:.1f} s",
        *[f"by seed: {', '.join(f'{x:.1%}' for x in measured.right.mean(1))}"] * (seeds > 1),
        *remarks,
        *["the same people may be on both sides, so expect less on new people"] * (split == "clips"),
        f"wrote {picture}",
    )


def _against_random(learned: Evaluation, random: Evaluation) -> tuple[dict[str, object], list[str]]:
    """For JSON, and as lines. The gain's interval pairs the two on each clip."""
    from accel.host.actions.evaluation import interval

    gain, (low, high) = learned.accuracy - random.accuracy, interval(learned.right - random.right)
    found = {"accuracy": random.accuracy, "interval": interval(random.right)}
    points = f"{100 * gain:.1f} points (95% interval {100 * low:.1f} to {100 * high:.1f})"
    line = f"random filters get {random.accuracy:.1%}, so learning gains {points}"
    return {"baseline": found, "gain": gain, "gain_interval": [low, high]}, [line]


@actions.command()
@sharing(Running)
def predict(
    options: Running,
    model: Annotated[Path, typer.Argument(help="A model from `accel actions fit`.")],
    inputs: Clips,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Also find each action's start and end.")
    ] = False,
) -> None:
    """Label clips, or a long video over time."""
    from accel.host.actions.cache import VolumeCache
    from accel.host.actions.model import ActionModel
    from accel.host.actions.timeline import timelines
    from accel.host.files.video import find_clips

    loaded, cache = ActionModel.load(model), VolumeCache()
    clips = find_clips(inputs, options.depth, modality=options.modality, value_range=options.value_range)
    with options.opened() as (device, progress):
        clips, skipped = cache.preload(
            clips, loaded.features.streams, skip_bad=options.skip_bad, progress=progress
        )
        note_skipped(skipped)
        predictions = loaded.predict(device, clips, cache, progress)
        spans = timelines(loaded, device, clips, progress) if timeline else [[] for _ in clips]
    entries, rows = [asdict(prediction) for prediction in predictions], []
    for entry, prediction, found in zip(entries, predictions, spans):
        rows.append((str(prediction.path), prediction.label, f"{prediction.score:.2f}"))
        if timeline:
            entry["timeline"] = [asdict(span) for span in found]
        for span in found:
            rows.append(
                (f"  {span.start_seconds:.1f} to {span.stop_seconds:.1f} s", span.label, f"{span.score:.2f}")
            )
    finish(
        {"predictions": entries, "skipped": skipped, **ran_on(device)},
        options.as_json,
        table(("clip", "label", "score"), rows),
    )
