import os
import select
import threading
import tty
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import accel
from accel import DeviceError, InputError
from accel.algorithms.isa.recipe import LayerRecipe, Recipe
from accel.hdl.boards.catalogue import load_board
from accel.hdl.boards.link.protocol import END, ESCAPE
from accel.host.devices.engine import serial
from accel.host.targets import load_target
from accel.host.workloads.isa.sample_clip import camera_clips
from accel.sim.board.pins import SimulatedBoard, with_fastest_link

STEP = "isa-step:inputs=15,units=14,batch=21"


class Cable:
    """A terminal joined to a board's. `down` and `up` may change the bytes on their way to it and back."""

    def __init__(self, board):
        self.down = self.up = lambda data: data
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.backend = f"serial:{os.ttyname(self._slave)}"
        self.far = os.open(board.port, os.O_RDWR | os.O_NOCTTY)
        self._pulled = False
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def _carry(self):
        while not self._pulled:
            for source in select.select([self._master, self.far], [], [], 0.02)[0]:
                change, target = (self.down, self.far) if source == self._master else (self.up, self._master)
                os.write(target, change(os.read(source, 512)))
        for file in (self._master, self._slave, self.far):
            os.close(file)

    def pull(self):
        self._pulled = True
        self._thread.join()


@contextmanager
def plugged(board):
    cable = Cable(board)
    try:
        yield cable
    finally:
        cable.pull()


@pytest.fixture
def cable(board):
    with plugged(board) as each:
        yield each


def noise(seed, rate):
    """Drops bytes, flips bits, and adds delimiters and escapes."""
    random = np.random.default_rng(seed)

    def change(data):
        pieces = [bytes([byte]) for byte in data]
        for place in np.flatnonzero(random.random(len(data)) < rate):
            flipped = bytes([data[place] ^ 1 << random.integers(8)])
            pieces[place] = [b"", flipped, bytes([END]), bytes([ESCAPE, data[place]])][random.integers(4)]
        return b"".join(pieces)

    return change


def test_the_board_tells_its_engine_and_agrees_with_numpy(board, small_board, agrees):
    with accel.open_device(f"serial:{board.port}") as device:
        assert device.config == small_board.engine
        agrees(device, STEP, repeat=3)
        agrees(device, "conv:cin=2,cout=5,size=13,kernel=3,stride=2,bits=8")
        with pytest.raises(InputError, match="another program is using the port"):
            accel.open_device(f"serial:{board.port}")


def test_every_address_line_and_byte_is_its_own(board):
    with accel.open_device(f"serial:{board.port}") as device:
        link, addresses = device.link, [0, *(1 << bit for bit in range(2, 25))]
        for address in addresses:
            link.write_memory(address, (address + 7).to_bytes(4, "little"))
        assert [int.from_bytes(link.read_memory(x, 4), "little") - 7 for x in addresses] == addresses
        link.write_memory(1000, bytes(range(256)) * 5)
        link.write_memory(1021, bytes([END, ESCAPE] * 3))
        expected = bytearray(range(256)) * 5
        expected[21:27] = [END, ESCAPE] * 3
        assert link.read_memory(1001, 1277) == expected[1:1278]


def test_damaged_and_dropped_bytes_are_recovered_from(cable, agrees):
    cable.down, cable.up = noise(1, 1e-3), noise(2, 1e-3)
    data = np.random.default_rng(3).bytes(6000)
    with accel.open_device(cable.backend) as device:
        device.link.write_memory(1 << 20, data)
        assert device.link.read_memory(1 << 20, len(data)) == data
        agrees(device, STEP, repeat=2)
        assert device.link.retries > 5


def test_a_start_whose_reply_is_lost_runs_once(cable, agrees):
    with accel.open_device(cable.backend) as device:
        write, starts = device.write, []

        def lose_replies(register, value):
            if register == "control":
                # A run takes a few thousand cycles, so the first is over when the request comes again.
                cable.up = lambda data: data if device.link.retries > starts[0] + 1 else b""
                starts.append(device.link.retries)
            write(register, value)

        device.write = lose_replies
        agrees(device, "isa-step:inputs=4,units=4,batch=4")
        assert device.link.retries > starts[0] + 1


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda data: b"", "does not answer"), (lambda data: bytes(len(data)), "what arrives is damaged")],
)
def test_a_silent_or_garbled_board_is_an_error(cable, monkeypatch, change, message):
    monkeypatch.setattr(serial, "SILENCE_SECONDS", 1.5)
    cable.up = change
    with pytest.raises(DeviceError, match=message):
        accel.open_device(cable.backend)


def test_a_reset_is_noticed(cable, small_board):
    with accel.open_device(cable.backend) as device, SimulatedBoard(small_board) as restarted:
        fresh = os.open(restarted.port, os.O_RDWR | os.O_NOCTTY)
        os.dup2(fresh, cable.far)
        os.close(fresh)
        with pytest.raises(DeviceError, match="the board was reset"):
            device.link.read_memory(0, 4)
        cable.pull()


def test_a_run_that_a_dead_host_left_does_not_disturb_the_next(board, agrees):
    with accel.open_device(f"serial:{board.port}") as device:
        session = device.load(load_target(STEP).program)
        session.run()
        device.write("repeat", 1_000_000)
        device.write("control", 1)
    with accel.open_device(f"serial:{board.port}") as device:
        agrees(device, STEP, seed=1)


def test_training_resumes_after_the_cable_is_pulled(board, tmp_path):
    video, output = camera_clips(frames=20, height=40, width=48)["china"], tmp_path / "model.accel"
    recipe = Recipe(
        (LayerRecipe((2, 2, 2), (2, 2, 2), units=4, steps=12, batch=16),), patches=64, components=0
    )
    with plugged(board) as cable, pytest.raises(DeviceError, match="the board has gone"):

        def progress(stage, done, total, remark):
            if "layer" in stage and done > 1:
                cable.pull()

        accel.train(video, output, recipe=recipe, backend=cable.backend, progress=progress)
    assert [path.name for path in tmp_path.iterdir()] == ["model.accel.checkpoint"]
    resumed = accel.train(video, output, recipe=recipe, backend=f"serial:{board.port}", resume=True)
    assert resumed.digest == accel.train(video, recipe=recipe, backend="numpy").digest


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("serial", "needs a device"),
        ("serial:{}/none", "no such port"),
        ("serial:{}/file", "not a usable serial port"),
        ("serial:{}/file,baud=fast", "baud must be a whole number"),
        ("serial:{}/file,speed=9600", "cannot take 'speed'"),
    ],
)
def test_a_bad_port_is_refused(tmp_path, backend, message):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match=message):
        accel.open_device(backend.format(tmp_path))
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.parametrize(
    "limit",
    [
        {"t_rcd": 40},
        {"t_rp": 40},
        {"t_ras": 5000},
        {"t_ras_max": 2000},
        {"t_rc": 5000},
        {"t_rfc": 120},
        {"t_rrd": 5000},
        {"t_wr": 5000},
        {"t_ref": 50e6},
        {"t_power_up": 250_000},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_the_memory_model_stops_at_a_breach(small_board, agrees, limit):
    with SimulatedBoard(small_board, chip=replace(small_board.sdram, **limit)) as slower:
        with pytest.raises(DeviceError), accel.open_device(f"serial:{slower.port}") as device:
            agrees(device, "matmul:m=40,n=30,k=20")
        assert f"SDRAM: {next(iter(limit))} is not met" in slower.wait(10)


@pytest.mark.parametrize(("round_trip", "works"), [(1, True), (8.5, True), (0, False), (9.5, False)])
def test_read_data_is_captured_within_its_window(small_board, round_trip, works):
    with SimulatedBoard(small_board, round_trip=round_trip) as simulated:
        with accel.open_device(f"serial:{simulated.port}") as device:
            device.link.write_memory(0, b"accel on a board")
            assert (device.link.read_memory(0, 16) == b"accel on a board") == works


@pytest.mark.full
def test_the_ulx3s_sustains_its_rate_on_isa_and_runs_mnist(simulators, agrees, mnist):
    with SimulatedBoard(with_fastest_link(load_board("ulx3s"))) as simulated:
        with accel.open_device(f"serial:{simulated.port}") as device:
            target = agrees(device, "isa-step:inputs=300,units=300,batch=512")
            print(f"{device.cycles} cycles, {target.program.macs / device.cycles:.1f} multiply-adds a cycle")
            assert target.program.macs >= 48 * device.cycles
            agrees(device, mnist[0], input_file=mnist[1])


@pytest.mark.full
def test_the_second_board_runs_at_a_real_baud_rate_that_does_not_divide_its_clock(simulators, agrees):
    with SimulatedBoard(replace(load_board("icepi_zero"), clock_mhz=50)) as simulated:
        with accel.open_device(f"serial:{simulated.port}") as device:
            agrees(device, STEP)
