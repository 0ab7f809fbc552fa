"""The timing model beside the simulated engine."""

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.sim import simulator
from accel.timing import MemoryModel, predict
from tests.support.engines import SMALL_PACKED, random_engine

WORKLOADS = [
    "matmul:m=3,n=5,k=7",
    "matmul:m=37,n=29,k=150",
    "matmul:m=60,n=41,k=9,bits=8",
    "conv:size=40",
    "conv:cin=5,cout=7,size=19,kernel=3,stride=1,bits=8",
    "isa-step:inputs=24,units=16,batch=40",
    "sparse-code:size=16,atoms=24,batch=8,iterations=5",
    "gabor:size=32",
    "erode:size=33,bits=8",
    "blend:size=45",
]


def simulated(device, target):
    """Each kernel's cycles by cause, and the image that ran."""
    with device.load(target.program) as session:
        for name, values in target.inputs.items():
            session.write(name, values)
        rows = [
            [each.cycles - sum(each.stalls.values()), *each.stalls.values()] for each in session.profile()
        ]
        return np.array(rows), session.image


def errors(device, memory=None):
    runs = [simulated(device, accel.load_target(name)) for name in WORKLOADS]
    return np.abs([predict(image, memory).cycles / causes.sum() - 1 for causes, image in runs])


@pytest.mark.parametrize("engine", ["tiny", SMALL_PACKED], ids=["tiny", "packed"])
def test_cycles_are_within_one_per_cent_on_average_and_three_at_worst(devices, engine):
    found = errors(devices("rtl", engine))
    assert found.mean() < 0.01 and found.max() < 0.03, dict(zip(WORKLOADS, found))


@pytest.mark.parametrize("name", WORKLOADS[5:8])
def test_cycles_go_to_the_same_layers_and_causes(devices, name):
    causes, image = simulated(devices("rtl"), accel.load_target(name))
    predicted = predict(image).causes
    assert predicted[:, 0].sum() == pytest.approx(causes[:, 0].sum(), abs=len(causes))
    assert np.abs(predicted - causes).sum() < 0.03 * causes.sum()


def test_loops_inside_loops_are_counted(devices):
    x = accel.input("x", (6, 10), accel.Format(16, 12))

    def outer(state):
        return accel.repeat(4, lambda inner: accel.tanh(inner + x), state * 0.5)[0]

    graph = accel.Graph({"y": accel.repeat(3, outer, x)[0]})
    causes, image = simulated(devices("rtl"), accel.Target.of(graph, {"x": np.ones(x.shape)}))
    assert predict(image).causes.sum(1) == pytest.approx(causes.sum(1), rel=0.03)


@pytest.mark.parametrize("width", [1, 7, 8, 20])
def test_gathers_have_the_alignment_that_the_program_proves(devices, width):
    random = np.random.default_rng(width)
    table, index = accel.input("table", (50, width), bits=8), accel.input("index", (300,), accel.Format(16))
    inputs = {"table": random.normal(size=table.shape), "index": random.integers(50, size=300)}
    causes, image = simulated(devices("rtl"), accel.Target.of(accel.Graph({"y": table.take(index)}), inputs))
    assert predict(image).cycles == pytest.approx(causes.sum(), rel=0.03)


@pytest.mark.full
@pytest.mark.parametrize("engine", [*list(PRESETS)[1:], 0, 1, 2])
def test_other_engines(devices, engine):
    found = errors(devices("rtl", PRESETS.get(engine) or random_engine(engine)))
    assert found.mean() < 0.01 and found.max() < 0.03, dict(zip(WORKLOADS, found))


@pytest.mark.full
def test_another_memory(devices, monkeypatch):
    devices("rtl")
    monkeypatch.setattr(simulator, "MEMORY_BURSTS", 4)
    with accel.open_device("rtl:latency=37", engine="tiny") as device:
        found = errors(device, MemoryModel(latency=37, bursts=4))
    assert found.mean() < 0.01 and found.max() < 0.03, dict(zip(WORKLOADS, found))


@pytest.mark.full
def test_a_sampled_run_is_as_close(devices):
    target = accel.load_target("isa-step")
    causes, _ = simulated(devices("rtl", "de2i150"), target)
    prediction = predict(compile_program(target.program, PRESETS["de2i150"]))
    assert prediction.played < 0.6
    assert prediction.cycles == pytest.approx(causes.sum(), rel=0.01)
