import threading
from contextlib import nullcontext

import numpy as np
import pytest

import accel
from accel import DeviceGroup, Format, InputError
from accel.host.actions.export.folder import export_features
from accel.host.crosscheck import first_difference, run_once
from accel.host.devices.reference import NumpyDevice
from accel.host.devices.split import SplitSession
from accel.host.devices.spreading import leave_if_abandoned, spread
from accel.host.targets import Target


def pieces(session):
    return [piece for each in session.pieces.values() for piece in each]


def assert_as_numpy(device, target):
    outcomes = {"numpy": run_once(NumpyDevice(), target)[0], "other": run_once(device, target)[0]}
    assert first_difference(outcomes) is None


@pytest.mark.parametrize(
    "names", ["opencl+opencl", pytest.param("opencl+rtl", marks=pytest.mark.full), "rtl+numpy+opencl"]
)
def test_training_and_features_give_one_digest(tmp_path, devices, clips, recipe, model, names):
    members = [devices(name) for name in names.split("+")]
    members[-1] = accel.open_device("opencl") if names.endswith("+opencl") else members[-1]
    group = DeviceGroup(members, [1] * len(members))
    assert accel.train(clips, recipe=recipe, backend=group).digest == model.digest
    assert group.used == set(members)
    digests = [
        export_features(device, model, accel.find_clips(clips), tmp_path / str(place)).digest
        for place, device in enumerate([NumpyDevice(), group])
    ]
    assert digests[0] == digests[1]


def test_a_minibatch_is_cut_by_sample_in_proportion():
    target = accel.load_target("isa-step:inputs=32,units=32,batch=8192")
    with accel.open_device("75%numpy+25%numpy") as group, group.load(target.program) as session:
        patches = max(target.program.named("input").values(), key=lambda port: port.buffer.size).buffer
        held = [
            w.size(patches) for x in pieces(session) for buffer, w in x.uploads.values() if buffer is patches
        ]
        assert held == [6144 * 32, 2048 * 32]
        assert_as_numpy(group, target)


def test_an_image_is_cut_into_strips_with_halos():
    x = accel.input("x", (3, 400, 300), Format(8, 0, signed=False))
    y = x
    for _ in range(3):
        y = (accel.windows(y, (3, 3)).sum((-1, -2)) / 8).narrow(Format(8, 0, signed=False))
    image = np.random.default_rng(0).integers(0, 256, x.shape)
    target = Target(accel.Graph({"y": y}).compile(), {"x": image})
    with accel.open_device("50%numpy+50%numpy") as group, group.load(target.program) as session:
        windows = [window for piece in pieces(session) for _, window in piece.uploads.values()]
        assert [(each.period, each.start // 300, each.stop // 300) for each in windows] == [
            (400 * 300, 0, 198),
            (400 * 300, 192, 400),
        ]
        assert run_once(group, target)[0].saturations > 0
        assert_as_numpy(group, target)


def test_a_profile_has_the_programs_own_kernels():
    target = accel.load_target("isa-step:inputs=16,units=16,batch=4096")
    _, expected = run_once(NumpyDevice(), target)
    with accel.open_device("50%numpy+50%numpy") as group:
        _, found = run_once(group, target)
    assert [(x.name, x.macs, x.saturated) for x in found] == [(x.name, x.macs, x.saturated) for x in expected]


def test_measured_speeds_leave_a_simulator_idle_and_say_so(devices):
    group = DeviceGroup([devices("rtl"), NumpyDevice()])
    assert_as_numpy(group, accel.load_target("matmul:m=64,n=64,k=64"))
    assert group.used == {group.members[1]}
    assert group.name.endswith("(idle) + numpy")


@pytest.fixture
def cramped(devices, monkeypatch):
    """The engine on a link with 128 KiB of memory."""
    monkeypatch.setattr(devices("rtl"), "_capacity", 1 << 17)
    return devices("rtl")


@pytest.mark.parametrize("target", ["conv:cin=4,cout=8,size=96,kernel=3,stride=1", "matmul:m=8,n=8,k=9000"])
def test_work_too_large_for_an_engine_streams_through_it(cramped, target):
    device, target = cramped, accel.load_target(target)
    with pytest.raises(InputError, match="needs"):
        device.load_whole(target.program)
    with device.load(target.program) as session:
        assert isinstance(session, SplitSession)
    assert_as_numpy(device, target)


def test_what_cannot_be_cut_is_refused_by_name(cramped):
    x, rows = accel.input("x", (100_000,), Format(16)), accel.input("rows", (4,), Format(32))
    with pytest.raises(InputError, match=r"needs .* \(the kernel '.*' cannot be cut"):
        cramped.load(accel.Graph({"y": x[rows]}).compile())


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("50%numpy+numpy", "every backend a percentage"),
        ("0%numpy+50%numpy", "positive weights"),
        ("numpy+", "no backend 'numpy\\+'"),
        ("numpy+serial:/no/such+port", "such\\+port"),
    ],
)
def test_bad_groups_are_named(backend, message):
    with pytest.raises(accel.AccelError, match=message):
        accel.open_device(backend)


def test_a_check_takes_groups(command):
    result = command("check matmul:m=40,n=40,k=400 --backends numpy,60%numpy+40%NumPy")
    assert result["identical"] and len(result["backends"]) == 2


def test_a_slow_device_takes_no_item_that_would_delay_the_end():
    fast, slow = NumpyDevice(), NumpyDevice()
    found = dict(spread([(fast, 100), (slow, 1)], lambda device: nullcontext(lambda _: device), range(20)))
    assert list(found.values()) == [fast] * 20


def test_a_failure_lets_the_other_items_finish_and_is_raised():
    failed, found = threading.Event(), []

    def work(item):
        if item == 1:
            failed.set()
            raise InputError("item 1")
        failed.wait(60)
        return item

    with pytest.raises(InputError, match="item 1"):
        found.extend(NumpyDevice().each(lambda device: nullcontext(work), range(2)))
    assert found == [(0, 0)]


def test_leaving_early_stops_a_long_item():
    ended = []

    def work(item):
        try:
            while item:
                leave_if_abandoned()
        finally:
            ended.append(item)

    results = NumpyDevice().each(lambda device: nullcontext(work), [1, 0])
    assert next(results) == (1, None)
    results.close()
    assert ended == [0, 1]
