import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from subprocess import PIPE

import numpy as np
import psutil
import pytest
from distributed import Client, Event, LocalCluster, get_worker

import accel
from accel import DeviceError, DeviceGroup, InputError, cortex
from accel.host.actions.export.folder import export_features
from accel.host.devices.cluster import connection
from accel.host.devices.reference import NumpyDevice
from accel.host.devices.split import SplitSession
from accel.partition.planning import Speed
from benchmarks import namespaces
from tests.support.manual import ROOT


@pytest.fixture(scope="module")
def cluster():
    with accel.open_device("numpy", scheduler="local:2") as device:
        yield device


@pytest.fixture
def address(cluster):
    cluster.client.wait_for_workers(2)
    return cluster.client.scheduler.address


@pytest.fixture
def halves(address):
    """Both workers with equal weights, so that even small steps are sharded."""
    with accel.open_device("numpy", scheduler=address) as device:
        yield DeviceGroup(device.members, [1, 1]), device.client


def killing_a_worker(client, stage, count):
    """A progress callback, and the list of what it has killed."""
    victim, killed = min(client.run(os.getpid).values()), []

    def progress(name, done, total, remark):
        if name == stage and done >= count and not killed:
            os.kill(victim, signal.SIGKILL)
            killed.append(victim)

    return progress, killed


def listening(process):
    processes = [process, *process.children(recursive=True)]
    return {
        x.laddr.ip for each in processes for x in each.net_connections() if x.status == psutil.CONN_LISTEN
    }


def test_nothing_listens_without_a_scheduler(devices):
    devices("opencl"), devices("rtl")
    script = (
        "import accel; device = accel.open_device('opencl+rtl', engine='tiny'); print(device.speeds); input()"
    )
    with psutil.Popen([sys.executable, "-uc", script], stdin=PIPE, stdout=PIPE) as process:
        assert b"Speed" in process.stdout.readline()
        assert listening(process) == set()
        process.communicate(b"\n")


def test_a_local_cluster_listens_on_loopback_only(cluster):
    assert listening(psutil.Process()) == {"127.0.0.1"}


def test_sharded_training_survives_a_killed_worker(halves, clips, recipe, model):
    group, client = halves
    progress, killed = killing_a_worker(client, "image layer 1", 1)
    assert accel.train(clips, recipe=recipe, backend=group, progress=progress).digest == model.digest
    assert killed and group.used == set(group.members)


def test_features_survive_a_killed_worker(tmp_path, halves, clips, model):
    group, client = halves
    progress, killed = killing_a_worker(client, "features", 1)
    expected = export_features(NumpyDevice(), model, accel.find_clips(clips), tmp_path / "here")
    found = export_features(group, model, accel.find_clips(clips), tmp_path / "there", progress=progress)
    assert killed and found.digest == expected.digest
    for written in expected.files:
        here, there = ((tmp_path / name / written.file).read_bytes() for name in ("here", "there"))
        assert here == there


def test_a_state_outlives_the_worker_that_held_it(halves):
    group, client = halves
    total, step = accel.state("total", 0, accel.Format(16)), accel.input("step", (), accel.Format(8))
    with group.members[0].load(accel.Graph(updates={total: total + step}).compile()) as session:
        session.write("step", 3)
        session.run(2)
        os.kill(client.run(os.getpid)[group.members[0].address], signal.SIGKILL)
        session.run(5)
        assert session.read("total") == 21


@pytest.fixture
def growing(monkeypatch):
    """A device on one worker, and the cluster that can add more. Workers are threads here, to start fast."""
    monkeypatch.setattr("accel.host.devices.cluster.device.LOOK_SECONDS", 0)
    unseen = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=unseen,
        ) as workers,
        accel.open_device("numpy", scheduler=workers.scheduler_address) as device,
    ):
        yield device, workers


def test_a_late_worker_takes_waiting_items(growing):
    device, workers = growing
    # Item 1 holds the first worker back until the second has joined.
    joined = Event(client=device.client)

    def where(item):
        if item == 1:
            Event(joined.name).wait(60)
        return get_worker().address

    found = {}
    for place, address in device.each(lambda device: nullcontext(where), range(12)):
        found[place] = address
        if place == 0:
            workers.scale(2)
            device.client.wait_for_workers(2)
            joined.set()
    assert sorted(found) == list(range(12))
    assert len(set(found.values())) == 2 and device.name == "2 x numpy on a worker"


def test_an_open_session_is_cut_anew_as_workers_come_and_go(growing, monkeypatch):
    device, workers = growing
    # Workers this slow make every cut worth while.
    monkeypatch.setattr("accel.host.devices.group.device.measure", lambda member: Speed(1, 0, 0))
    total, step = (
        accel.state("total", np.zeros(64), accel.Format(8)),
        accel.input("step", (64,), accel.Format(8)),
    )
    program = accel.Graph(updates={total: total + step}).compile()
    with device.load(program) as session, NumpyDevice().load(program) as expected:
        for each in (session, expected):
            each.write("step", np.arange(64))
        for count in (1, 2, 1):
            workers.scale(count)
            while len(device.client.nthreads()) != count:
                time.sleep(0.01)
            session.run(3), expected.run(3)
            assert isinstance(session.inner, SplitSession) == (count == 2)
            assert session.read("total").tolist() == expected.read("total").tolist()
            assert session.saturations == expected.saturations > 0


def test_a_late_worker_without_the_backend_is_left_out(growing, monkeypatch):
    device, workers = growing
    monkeypatch.setattr("accel.host.devices.cluster.worker.__version__", "0.0.1")
    workers.scale(2)
    device.client.wait_for_workers(2)
    with pytest.warns(accel.InputWarning, match="is not used: a worker has accel 0.0.1"):
        assert len(device.current_members()) == 1


@pytest.mark.full
def test_a_lost_scheduler_is_a_device_error(growing):
    device, workers = growing
    workers.close()
    with pytest.raises(DeviceError, match="scheduler was lost"):
        list(device.each(lambda device: nullcontext(abs), range(3)))


@pytest.mark.full
def test_a_cluster_over_network_namespaces_loses_and_gains_workers():
    if reason := namespaces.why_not():
        pytest.skip(reason)
    line = [sys.executable, "-m", "benchmarks.cluster", "--workers", "2", "--clips", "16", "--json"]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    runs = json.loads(result.stdout)
    for work in ("features", "training"):
        alone, *others = [run for run in runs if run["work"] == work]
        assert alone["workers"] == "no cluster" and {run["digest"] for run in others} == {alone["digest"]}
        assert others[-1]["late_worker_used"]


@pytest.mark.full
def test_commands_take_a_scheduler_and_relative_paths(command, tmp_path, monkeypatch, address, clips, model):
    monkeypatch.chdir(tmp_path)
    model.save("model.accel")
    arguments = f"features model.accel {os.path.relpath(clips)} --backend numpy"
    there = command(f"{arguments} -o there --scheduler {address}")
    assert there["digest"] == command(f"{arguments} -o here")["digest"]
    assert there["backend"] == "2 x numpy on a worker"
    search = "explore matmul:m=32,n=32,k=32 --designs 6"
    assert command(f"{search} --scheduler {address}")["designs"] == command(f"{search} --jobs 1")["designs"]


def test_a_model_search_gives_the_same_trials(address):
    def score(width):
        return float(np.sin(width))

    space = {"width": range(100)}
    assert cortex.search(score, space, 5, scheduler=address) == cortex.search(score, space, 5)


def test_a_workers_error_is_the_users_error(address):
    with pytest.raises(InputError, match="no backend 'abacus'"):
        accel.open_device("abacus", scheduler=address)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers at 127"):
            accel.open_device(scheduler=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(InputError, match="as in local:2"):
        accel.open_device(scheduler="local")


def test_a_scheduler_without_workers_is_not_awaited_for_ever(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.2)
    with connection.local_cluster(0) as empty, pytest.raises(DeviceError, match="no worker"):
        accel.open_device(scheduler=empty.scheduler_address)


def test_a_task_for_a_lost_worker_goes_to_one_that_joins_after_it_found_none():
    with ThreadPoolExecutor() as threads, connection.local_cluster(0) as empty, Client(empty) as client:
        answer = threads.submit(connection.call, client, "tcp://127.0.0.1:1", abs, -3)
        while [task.state for task in list(empty.scheduler.tasks.values())] != ["no-worker"]:
            time.sleep(0.01)
        empty.scale(1)
        assert answer.result(timeout=60) == 3
