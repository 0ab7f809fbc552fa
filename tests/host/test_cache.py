"""Programs that are kept on disk stand in only for the very same work."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import cortex
from accel.algorithms.flow.model import FlowModel
from accel.host import cache
from accel.host.graph_keys import graph_key
from accel.host.targets.sources.kept import kept_import
from accel.host.workloads.cortex import runner
from accel.host.workloads.flow.estimator import flow_at
from accel.host.workloads.imaging.pipeline import OperatorPipeline, Pipeline
from accel.host.workloads.textures import moving_texture
from accel.quantisation.graph import Graph
from tests.frontends.tflite.test_operators import CASES, write


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "cache_folder", lambda kind: tmp_path)
    return lambda: list(tmp_path.glob("*.accel"))


def test_a_tflite_model_is_imported_again_if_it_or_its_entry_changes(devices, kept):
    def load():
        return accel.load_target("m.tflite", input_file="x.npy")

    def was_imported():
        target = kept_import("m.tflite", Path("x.npy"), load)
        found, right = (accel.run_target(each, devices("numpy")).digest for each in (target, load()))
        assert found == right
        return target.graph is not None

    (x,) = write(CASES[0], np.int8, "m.tflite").values()
    np.save("x.npy", x)
    assert was_imported()
    np.save("x.npy", x // 2)
    assert not was_imported()
    (entry,) = kept()
    entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert was_imported()
    np.save("x.npy", *write(CASES[0], np.uint8, "m.tflite").values())
    assert was_imported()


def test_flow_is_compiled_once_for_each_model_and_size(devices, monkeypatch):
    graphs, compile_graph = [], Graph.compile
    monkeypatch.setattr(Graph, "compile", lambda graph: graphs.append(graph) or compile_graph(graph))
    clip = moving_texture(np.random.default_rng(0), (4, 16, 24), (0.5, 0.2), 0)
    first, again = (flow_at(clip, 1, devices("numpy")).vectors for _ in range(2))
    np.testing.assert_array_equal(again, first)
    assert len(graphs) == 1
    flow_at(clip, 1, devices("numpy"), FlowModel(levels=1))
    flow_at(clip[..., :20], 1, devices("numpy"))
    assert len(graphs) == 3


def test_an_image_operator_is_kept_for_each_option_shape_and_depth(devices, kept):
    colour = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
    cases = [(colour, 3), (colour, 5), (colour[..., 0], 3), (colour.astype(np.uint16), 3)]
    for image, size in cases * 2:
        found = OperatorPipeline("mean", {"size": size}, devices("numpy"))(image)
        right = Pipeline(partial(accel.imaging.mean, size=size), devices("numpy"))(image)
        np.testing.assert_array_equal(found, right, strict=True)
    assert len(kept()) == len(cases)


def test_a_cortical_network_is_calibrated_again_for_other_frames_or_weights(devices, monkeypatch, kept):
    monkeypatch.setattr(runner, "FEWEST_KEPT_PIXELS", 0)
    clip = np.repeat(cortex.drifting_textures(5, (20, 20))[:, None], 3, axis=1)
    bank = np.random.default_rng(0).normal(size=(2, 3, 2, 3, 3))

    def result(frames, weights):
        with cortex.Cortex(cortex.temporal_network(20, weights), frames, devices("numpy")) as model:
            return list(model.stream(frames))[-1]["conv"]

    first = result(clip, bank)
    with monkeypatch.context() as patch:
        patch.setattr(runner, "for_stream", lambda *given: pytest.fail("it is calibrated again"))
        np.testing.assert_array_equal(result(clip.copy(), bank.copy()), first)
    result(clip[::-1], bank)
    result(clip, bank * 2)
    assert len(kept()) == 3


def test_a_graphs_key_covers_its_functions_or_is_none():
    def key(function):
        return graph_key(accel.Graph({"y": function(accel.input("x", (4,), accel.Format(8, 4)))}))

    functions = [accel.exp, accel.tanh, lambda x: x * 2, lambda x: x * 3, lambda x: accel.table(x, np.sin)]
    keys = [key(function) for function in functions]
    assert keys == [key(function) for function in functions]
    assert len(set(keys) - {None}) == len(functions)
    assert key(lambda x: accel.table(x, lambda value: value + 1)) is None
