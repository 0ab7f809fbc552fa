"""Random search over a model's parameters."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from accel import store
from accel.errors import GraphError, InputError
from accel.host.devices.cluster.connection import connected


@dataclass(frozen=True)
class Trial:
    """One model of a search.

    Args:
        number: Its place in the search, which with the seed decides its parameters.
        parameters: What the score was called with.
        score: The result, or None if the model could not be built or scored.
        error: In that case, why.
    """

    number: int
    parameters: dict[str, Any]
    score: float | None = None
    error: str | None = None


def search(
    score: Callable[..., float],
    space: Mapping[str, Any],
    trials: int,
    *,
    journal: str | Path | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    seed: int = 0,
) -> list[Trial]:
    """Score a model on random parameters.

    Args:
        score: Called as `score(**parameters)`. A `GraphError` fails that trial, and any other error stops the
            search.
        space: For each parameter, a sequence of choices or a distribution of `scipy.stats`.
        trials: How many.
        journal: A file to which each result is added at once. A later search with the same journal runs only
            the trials that it lacks.
        executor: Runs the trials. By default they run here, one after another.
        scheduler: The address of a Dask cluster to run them on instead.
        seed: Decides the parameters.

    Returns:
        The trials, the highest score first and the failed ones last.

    Raises:
        InputError: The space cannot be drawn from, the journal is from another search, there are no trials,
            or both an executor and a scheduler are given.

    Example:
        >>> best, *others = accel.cortex.search(lambda size: -abs(size - 5), {"size": [3, 5, 9]}, trials=10)
        >>> best.parameters
        {'size': 5}
    """
    if trials < 1:
        raise InputError(f"a search needs at least one trial, not {trials}")
    if executor and scheduler:
        raise InputError("give a search an executor or a scheduler, not both")
    done = _resumed(Path(journal), space, seed) if journal else {}
    waiting = [Trial(number, _drawn(space, seed, number)) for number in range(trials) if number not in done]
    # Writing before the first trial finds a bad path before it has cost anything.
    _record(journal, done)
    with ExitStack() as stack:
        if scheduler:
            executor = stack.enter_context(connected(scheduler)).get_executor(pure=False)
        for trial in stack.enter_context(closing(_results(score, waiting, executor))):
            done[trial.number] = trial
            _record(journal, done)
    found = [replace(done[number], parameters=_drawn(space, seed, number)) for number in range(trials)]
    return sorted(found, key=lambda trial: math.inf if trial.score is None else -trial.score)


def _drawn(space: Mapping[str, Any], seed: int, number: int) -> dict[str, Any]:
    """A trial's parameters depend on its number alone, not on the order in which trials finish."""
    random = np.random.default_rng([seed, number])
    parameters = {}
    for name, choices in sorted(space.items()):
        if hasattr(choices, "rvs"):
            value = choices.rvs(random_state=random)
        elif isinstance(choices, Sequence | np.ndarray) and not isinstance(choices, str) and len(choices):
            value = choices[int(random.integers(len(choices)))]
        else:
            raise InputError(f"'{name}' needs a list of choices or a distribution, not {choices!r}")
        parameters[name] = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return parameters


def _results(score: Callable[..., float], trials: list[Trial], executor: Executor | None) -> Generator[Trial]:
    if executor is None:
        yield from (_scored(score, trial) for trial in trials)
        return
    futures = [executor.submit(_scored, score, trial) for trial in trials]
    failure = None
    try:
        for future in as_completed(futures):
            if future.cancelled():
                continue
            if future.exception() is None:
                yield future.result()
            elif failure is None:
                # Trials that are under way still finish, and are kept.
                failure = future
                for other in futures:
                    other.cancel()
    finally:
        for future in futures:
            future.cancel()
    if failure:
        failure.result()


def _scored(score: Callable[..., float], trial: Trial) -> Trial:
    """Random sizes often make no network, which is a result. Any other error stops the search."""
    try:
        value = float(score(**trial.parameters))
    except GraphError as error:
        return replace(trial, error=str(error))
    return replace(trial, score=value) if math.isfinite(value) else replace(trial, error=f"scored {value}")


def _plain(parameters: dict[str, Any]) -> Any:
    """Parameters as the journal holds them. Functions, such as cell types, go by name."""

    def name(value: Any) -> str:
        if not hasattr(value, "__qualname__"):
            raise InputError(f"a journal holds numbers, text, lists and functions, not {value!r}")
        return str(value.__qualname__)

    return json.loads(json.dumps(parameters, default=name))


def _record(journal: str | Path | None, done: dict[int, Trial]) -> None:
    if journal:
        trials = [{**vars(trial), "parameters": _plain(trial.parameters)} for trial in done.values()]
        store.save(journal, store.Stored("search", {"trials": trials}, {}))


def _resumed(journal: Path, space: Mapping[str, Any], seed: int) -> dict[int, Trial]:
    _plain(_drawn(space, seed, 0))
    if not journal.exists():
        return {}
    stored = store.load(journal, "search")
    with store.restoring(journal):
        trials = [Trial(**fields) for fields in stored.description["trials"]]
        trials = [x if x.score is None else replace(x, score=float(x.score)) for x in trials]
        if any(trial.parameters != _plain(_drawn(space, seed, trial.number)) for trial in trials):
            raise InputError("is from a search with another space or seed; name a new journal")
    return {trial.number: trial for trial in trials}
