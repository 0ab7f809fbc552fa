"""No change may cost the engine cycles on a workload of docs/benchmarks.md.

Each pair is the predicted cycles on `de2i150` and on `large`. When a change gains, lower them to match.
"""

import re
import runpy

import pytest

import accel
from accel.compiler.image import compile_program
from accel.timing import predict
from tests.support.manual import ROOT

ENGINES = ("de2i150", "large")

SEEDED = {
    "isa-step": (1_770_017, 812_611),
    "isa-step:bits=8": (1_852_064, 835_241),
    "isa-step:inputs=200,units=200,batch=3000": (3_884_674, 1_163_353),
    "matmul": (1_450_910, 723_311),
    "conv:bits=8": (9_921, 6_498),
    "conv": (12_214, 6_694),
    "gabor": (444_940, 161_971),
    "temporal:size=96": (808_452, 399_430),
    "extrema": (2_058_312, 1_017_573),
    "attention": (1_510_190, 774_394),
    "dense-code:size=48": (1_377_284, 653_467),
    "sparse-code": (1_107_191, 479_589),
    "dictionary-step": (1_119_523, 496_829),
    "predictor-step": (1_154_990, 518_877),
    "flow": (1_383_591, 793_114),
    "flow:method=quotient": (12_307_447, 8_629_700),
    "flow-temporal": (32_102, 16_078),
    "flow-spatial": (217_023, 124_671),
    "flow-steering": (648_033, 302_002),
    "flow-products": (7_176_286, 2_996_804),
    "flow-quotient": (2_610_290, 1_251_558),
    "add": (6_881, 3_371),
    "blend": (7_274, 3_491),
    "gradient": (72_027, 32_601),
    "laplacian": (20_128, 10_800),
    "mean": (37_009, 18_729),
    "gaussian": (12_008, 6_793),
    "erode": (34_606, 16_355),
    "dilate": (34_606, 16_355),
    "diffuse": (308_681, 142_393),
    "corners": (128_010, 58_100),
    "hog": (95_403, 49_009),
    "detect": (284_834, 138_134),
    "stereo": (779_642, 363_157),
}
TRAINED = {
    "signs:weights={data}/speedsign": (10_105_791, 5_219_196),
    "signs:weights={data}/speedsign,bits=8": (10_109_427, 5_219_251),
    "{data}/onnx/resnet8_cifar10.onnx": (118_399, 58_941),
    "{data}/onnx/resnet8_cifar10.onnx:bits=8": (111_730, 55_266),
}
DESCRIPTORS = (5_990, 3_726)
RESNET18 = (16_669_385, 8_041_948)
ON_EDGE = {
    "dscnn_int8": 34_000,
    "transformer_random_int8": 336_000,
    "resnet8_int8": 106_000,
    "autoencoder_int8": 36_000,
}
SLOW = re.compile(r"extrema|flow($|:|-products|-quotient)|signs.*bits=8")
"""These take longest to compile."""


def assert_within(name, ceilings, engines=ENGINES):
    program = accel.load_target(name).program
    for engine, ceiling in zip(engines, ceilings):
        assert predict(compile_program(program, accel.load_engine(engine))).cycles <= ceiling, engine


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.full] * bool(SLOW.match(name))) for name in names]


@pytest.mark.parametrize("name", cases(SEEDED))
def test_a_built_in_workload(name):
    assert_within(name, SEEDED[name])


@pytest.mark.parametrize("name", cases(TRAINED))
def test_a_trained_network(name, data):
    assert_within(name.format(data=data), TRAINED[name])


@pytest.mark.parametrize("name", ON_EDGE)
def test_a_tflite_network_on_edge(name, data):
    assert_within(data / "tflite" / f"{name}.tflite", [ON_EDGE[name]], ["edge"])


def test_isa_descriptors():
    assert_within(ROOT / "tests" / "host" / "actions" / "stored" / "isa.accel", DESCRIPTORS)


@pytest.mark.full
def test_resnet18(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "resnet18.py"))["write"](tmp_path)
    assert_within(tmp_path / "resnet18.onnx", RESNET18)
