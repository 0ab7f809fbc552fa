"""No change may cost the engine cycles on a workload of docs/benchmarks.md.

Each pair is the predicted cycles on `de2i150` and on `large`. When a change gains, lower them to match.
"""

import runpy

import pytest

import accel
from accel.compiler.image import compile_program
from accel.timing import predict
from tests.support.manual import ROOT

ENGINES = ("de2i150", "large")

SEEDED = {
    "isa-step": (1_770_017, 849_709),
    "isa-step:bits=8": (1_852_064, 876_207),
    "isa-step:inputs=200,units=200,batch=3000": (3_884_674, 1_320_225),
    "matmul": (1_450_910, 723_311),
    "conv:bits=8": (9_921, 6_598),
    "conv": (16_779, 8_772),
    "gabor": (444_940, 161_971),
    "temporal:size=96": (809_009, 399_543),
    "extrema": (2_930_301, 1_457_624),
    "attention": (1_506_102, 774_446),
    "dense-code:size=48": (1_377_284, 653_467),
    "sparse-code": (1_107_191, 499_888),
    "dictionary-step": (1_119_601, 509_107),
    "predictor-step": (1_154_818, 518_877),
    "flow": (1_455_326, 805_851),
    "flow:method=quotient": (12_605_186, 8_760_291),
    "flow-temporal": (32_102, 16_078),
    "flow-spatial": (217_023, 124_671),
    "flow-steering": (648_033, 302_002),
    "flow-products": (7_371_019, 3_138_339),
    "flow-quotient": (2_612_532, 1_252_222),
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
    "hog": (95_251, 49_007),
    "detect": (285_380, 138_993),
    "stereo": (779_656, 363_157),
}
TRAINED = {
    "signs:weights={data}/speedsign": (10_109_258, 5_219_308),
    "signs:weights={data}/speedsign,bits=8": (10_111_410, 5_219_320),
    "{data}/onnx/resnet8_cifar10.onnx": (124_882, 65_028),
    "{data}/onnx/resnet8_cifar10.onnx:bits=8": (112_333, 56_753),
}
DESCRIPTORS = (6_058, 3_803)
RESNET18 = (16_669_385, 8_041_948)


def assert_within(name, ceilings):
    program = accel.load_target(name).program
    for engine, ceiling in zip(ENGINES, ceilings):
        assert predict(compile_program(program, accel.load_engine(engine))).cycles <= ceiling, engine


@pytest.mark.parametrize("name", SEEDED)
def test_a_built_in_workload(name):
    assert_within(name, SEEDED[name])


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_network(name, data):
    assert_within(name.format(data=data), TRAINED[name])


def test_isa_descriptors():
    assert_within(ROOT / "tests" / "host" / "actions" / "stored" / "isa.accel", DESCRIPTORS)


@pytest.mark.full
def test_resnet18(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "resnet18.py"))["write"](tmp_path)
    assert_within(tmp_path / "resnet18.onnx", RESNET18)
