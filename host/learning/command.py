"""`accel finetune`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import typer

from accel.errors import InputError
from accel.host.cli import common
from accel.host.cli.options import sharing
from accel.host.cli.progress import showing_progress
from accel.host.workloads.networks.options import PictureOptions


@sharing(PictureOptions)
def finetune(
    options: PictureOptions,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx or .tflite network.")],
    data: Annotated[
        Path,
        typer.Option(help="A .npz with x and y, or a folder of pictures for each class."),
    ],
    output: common.Output,
    last: Annotated[int | None, typer.Option(min=1, help="Train only so many of the last layers.")] = None,
    classes: Annotated[
        int | None,
        typer.Option(min=1, help="Replace the last layer by one with so many outputs. Folders do so anyway."),
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="NAME", help="Cut the model at this tensor.")] = None,
    epochs: Annotated[int, typer.Option(min=1, help="How often each example is met.")] = 5,
    batch: Annotated[int, typer.Option(min=1, help="The examples in each step.")] = 32,
    optimiser: Annotated[str, typer.Option(help="adam, or sgd with momentum.")] = "adam",
    rate: Annotated[
        float | None, typer.Option(help="Default: 0.003 of each parameter's size for adam, 0.001 for sgd.")
    ] = None,
    weight_decay: Annotated[float, typer.Option(help="As in PyTorch's AdamW or SGD.")] = 0.0,
    loss: Annotated[
        str, typer.Option(help="cross_entropy, binary_cross_entropy, squared_error, absolute_error or huber.")
    ] = "cross_entropy",
    hold_out: Annotated[
        float, typer.Option(help="The share to measure on, untrained, if the data has no such part.")
    ] = 0.1,
    bits: Annotated[int, typer.Option(help="Of the program that is written: 16 or 8.")] = 16,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    backend: common.Backend = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Train an imported network, or its last layers, and write it as a program."""
    from accel.files import check_output, unused_name
    from accel.host.devices import open_device
    from accel.host.files.drawings import is_drawn_here
    from accel.host.learning import finetuning
    from accel.host.learning.curves import save_losses
    from accel.host.learning.examples import read_examples
    from accel.host.learning.fitting import fit
    from accel.host.learning.imported import Imported
    from accel.host.targets.sources.programs import save_program
    from accel.quantisation.compiling import check_bits

    started, pictures = time.perf_counter(), options.settings()
    check_bits(bits)
    objective, rule = finetuning.loss_named(loss), finetuning.optimiser_named(optimiser, rate, weight_decay)
    if output.suffix.lower() != ".accel":
        raise InputError(f"{output}: name the output *.accel, so that other commands know it")
    imported = Imported(model, end=end)
    check_output(output, [*imported.model.files, data, engine])
    examples = read_examples(data, imported.input_name, imported.declared, pictures)
    training, unseen = finetuning.held_out(examples, hold_out, seed)
    network = finetuning.network_of(imported, last, classes or (len(examples.classes or ()) or None))
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    with open_device(backend, engine=engine) as device, showing_progress() as progress:
        trained = fit(
            network,
            training.x,
            training.y,
            loss=objective,
            optimiser=rule,
            epochs=epochs,
            batch=batch,
            backend=device,
            seed=seed,
            checkpoint=checkpoint,
            resume=resume,
            progress=progress,
        )
        target = finetuning.target_of(trained, imported, bits, pictures)
        save_program(output, target)
        checkpoint.unlink()
        scores = finetuning.measured(target, network, objective, unseen or training, device)
    with unused_name(output.with_name(f"{output.stem}.loss.png"), is_drawn_here) as curve:
        save_losses(trained.losses, epochs, curve)

    losses, seconds = trained.losses.reshape(epochs, -1).mean(1).tolist(), time.perf_counter() - started
    count, left_out = sum(x.size for x in trained.parameters.values()), len(examples.x) - len(training.x)
    lines = [common.table(("epoch", "mean loss"), [(str(n), f"{x:.4f}") for n, x in enumerate(losses, 1)])]
    judged_on = f"{left_out:,} held-out examples" if left_out else "the training examples"
    lines += [f"{name.replace('_', ' ')} {x:.4g} on {judged_on}" for name, x in scores.items()]
    if examples.classes:
        lines.append(f"the outputs are, in order: {', '.join(examples.classes)}")
    result = {
        "digest": trained.digest,
        "losses": losses,
        **scores,
        "examples": len(training.x),
        "held_out": left_out,
        "parameters": count,
        "classes": examples.classes,
        "seconds": seconds,
        "files": [output, curve],
        **common.ran_on(device, seed),
    }
    common.finish(
        result,
        as_json,
        *lines,
        f"trained {count:,} parameters on {len(training.x):,} examples in {seconds:.1f} s, on {device.name}",
        f"digest {trained.digest}",
        f"wrote {output}, {curve}",
    )
