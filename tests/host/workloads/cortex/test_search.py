import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from scipy import stats

from accel import InputError, cortex

SPACE = {"size": [3, 5, 99], "gain": stats.uniform(0, 1), "pool": [cortex.max_pool, cortex.mean_pool]}


def cells(size, gain, pool):
    return gain * pool(cortex.input("image", 8), size).y.count


def test_trials_are_ranked_and_impossible_networks_come_last():
    trials = cortex.search(cells, SPACE, 12)
    scores = [cells(**trial.parameters) for trial in trials if trial.parameters["size"] < 99]
    assert [trial.score for trial in trials] == sorted(scores, reverse=True) + [None] * (12 - len(scores))
    assert "does not fit" in trials[-1].error
    assert cortex.search(cells, SPACE, 12, seed=1) != trials


def test_processes_give_what_a_loop_gives():
    space = {"loc": stats.norm(), "scale": [1, 2]}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        trials = cortex.search(stats.norm.std, space, 4, executor=executor)
    assert trials == cortex.search(stats.norm.std, space, 4)


@pytest.mark.parametrize("threads", [0, 2])
def test_a_search_resumes_without_repeating_a_trial(tmp_path, threads):
    journal, calls = tmp_path / "search.accel", []
    fatal = next(trial for trial in cortex.search(cells, SPACE, 10) if trial.number == 5).parameters

    def counted(**parameters):
        calls.append(parameters["gain"])
        return cells(**parameters)

    def crashing(**parameters):
        return 1 / 0 if parameters == fatal else counted(**parameters)

    with ThreadPoolExecutor(2) as pool:
        executor = pool if threads else None
        with pytest.raises(ZeroDivisionError):
            cortex.search(crashing, SPACE, 10, journal=journal, executor=executor)
        assert len(calls) >= 5
        trials = cortex.search(counted, SPACE, 14, journal=journal, executor=executor)
    assert len(calls) == len(set(calls)) == 14
    assert trials == cortex.search(cells, SPACE, 14)


def test_another_searchs_journal_and_other_files_are_left_alone(tmp_path):
    journal, notes = tmp_path / "search.accel", tmp_path / "notes.txt"
    cortex.search(cells, SPACE, 3, journal=journal)
    notes.write_text("mine")
    for path, cause in (journal, "another space or seed"), (notes, "not an .accel file"):
        before = path.read_bytes()
        with pytest.raises(InputError, match=cause):
            cortex.search(cells, SPACE, 3, journal=path, seed=1)
        assert path.read_bytes() == before


@pytest.mark.parametrize("choices", [[], "abc", 3])
def test_a_space_needs_choices(choices):
    with pytest.raises(InputError, match="list of choices"):
        cortex.search(cells, {"size": choices}, 1)
