"""Each fault ends in a named error, with the bus's rules kept, and the next run is right."""

import dataclasses
import re

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.commands import PAYLOAD_BITS, Control
from accel.engine.registers import BASE_ALIGNMENT, REGISTERS, Action, Status
from accel.errors import DeviceError, InputError
from accel.host.devices.engine.driver import EngineDevice, EngineSession
from accel.host.devices.engine.link import Link
from accel.sim.protocol.monitor import Violation
from tests.support.checks import assert_identical
from tests.support.programs import busy_program
from tests.support.protocol import protocol_engine

PROGRAM, SAMPLES = busy_program(8)


@pytest.fixture(scope="module")
def shared_engine():
    with protocol_engine() as device:
        yield device


@pytest.fixture
def engine(shared_engine):
    """After each test, a run must be right."""
    shared_engine.link.simulator.stall(3)
    yield shared_engine
    assert_identical(shared_engine, PROGRAM, SAMPLES)


@pytest.fixture
def session(engine):
    with engine.load(PROGRAM) as loaded:
        yield loaded


def assert_right(session):
    expected = accel.open_device("numpy").load(PROGRAM)(**SAMPLES[0])
    np.testing.assert_equal(session(**SAMPLES[0]), expected)


def interrupted(monkeypatch, engine, cycles, event):
    """Make something happen some cycles into the next wait."""
    wait = engine.link.wait

    def eventful(limit):
        monkeypatch.setattr(engine.link, "wait", wait)
        assert not wait(cycles)
        event()
        return wait(limit)

    monkeypatch.setattr(engine.link, "wait", eventful)


@pytest.mark.parametrize(
    ("access", "port"), [("read", "x"), ("write", "y"), ("write", "picked"), ("read", None)]
)
def test_bus_error(engine, session, access, port):
    image = session.image
    start = image.addresses[PROGRAM.ports[port].buffer] + 4 if port else image.code_address + 256
    engine.link.simulator.refuse(access, range(start, start + 4))
    with pytest.raises(DeviceError, match="rtl: bus error"):
        session(**SAMPLES[0])
    engine.link.simulator.refuse(access, range(0))
    assert_right(session)


@pytest.mark.parametrize("word", [0, 0xFFFFFFFF, 0x1F000000])
def test_illegal_command(engine, session, word):
    address = session.image.code_address + 4 * (len(session.image.code) * 2 // 3)
    engine.link.write_memory(address, word.to_bytes(4, "little"))
    with pytest.raises(DeviceError, match="illegal command"):
        session(**SAMPLES[0])


def test_a_jump_out_of_range(engine, session):
    jump = Control.JUMP << PAYLOAD_BITS | 0x4000
    engine.link.write_memory(session.image.code_address, jump.to_bytes(4, "little"))
    with pytest.raises(DeviceError, match="address out of range"):
        session(**SAMPLES[0])


def test_a_program_larger_than_its_memory(engine):
    x = accel.input("x", (3 * BASE_ALIGNMENT,), accel.Format(8))
    program = accel.Graph({"y": x[-3:] + 1}).compile()
    image = dataclasses.replace(compile_program(program, engine.config), size=BASE_ALIGNMENT)
    with EngineSession(engine, program, image) as session:
        with pytest.raises(DeviceError, match="address out of range"):
            session.run()


@pytest.mark.parametrize("change", [{"rows": 8, "x_words": 512}, {"b_words": 512}, {"queue_words": 64}])
def test_a_program_for_another_engine(engine, change):
    image = compile_program(PROGRAM, engine.config.replace(**change))
    with EngineSession(engine, PROGRAM, image) as session:
        with pytest.raises(DeviceError, match="wrong configuration"):
            session(**SAMPLES[0])


@pytest.mark.parametrize("cycles", [150, 700])
def test_abort(engine, session, monkeypatch, cycles):
    interrupted(monkeypatch, engine, cycles, lambda: engine.write("control", Action.ABORT))
    with pytest.raises(DeviceError, match="aborted"):
        session(**SAMPLES[0])
    assert_right(session)


def test_a_run_left_by_ctrl_c_stops_before_its_memory_is_used_again(engine, monkeypatch):
    def press():
        raise KeyboardInterrupt

    interrupted(monkeypatch, engine, 500, press)
    with pytest.raises(KeyboardInterrupt), engine.load(PROGRAM) as session:
        session(**SAMPLES[0])
    with engine.load(PROGRAM) as session:
        assert not engine.read("status") & Status.BUSY
        assert_right(session)


@pytest.fixture
def impatient(monkeypatch):
    """Short time-outs, because the protocol bench is slow."""
    with monkeypatch.context() as patch:
        patch.setattr("accel.host.devices.engine.driver.TIMEOUT_FACTOR", 2)
        patch.setattr("accel.host.devices.engine.driver.SETTLING_CYCLES", 1000)
        yield patch


def test_reset_in_mid_run_on_a_stalled_bus(engine, session, monkeypatch, impatient):
    interrupted(monkeypatch, engine, 500, engine.link.simulator.reset)
    with pytest.raises(DeviceError, match="reset during the run"):
        session(**SAMPLES[0])
    impatient.undo()
    assert_right(session)


def test_reset_at_any_cycle(devices, monkeypatch):
    engine = devices("rtl")
    with engine.load(PROGRAM) as session:
        assert_right(session)
        for cycles in range(1, session.cycles - 40, 37):
            interrupted(monkeypatch, engine, cycles, engine.link.simulator.reset)
            with pytest.raises(DeviceError, match="reset during the run"):
                session(**{name: -values for name, values in SAMPLES[0].items()})
            assert_right(session)


@pytest.mark.parametrize("channel", ["m_axi_r", "m_axi_w", "m_axi_b"])
def test_a_memory_that_stops_answering(engine, session, impatient, channel):
    engine.link.simulator.hold(channel)
    with pytest.raises(DeviceError, match="time-out: the memory does not answer"):
        session(**SAMPLES[0])
    engine.link.simulator.hold(channel, False)
    impatient.undo()
    assert_right(session)


def test_time_outs_follow_the_size_of_the_work(devices):
    engine, limits = devices("rtl"), []
    for size in (8, 48):
        with engine.load(busy_program(size)[0]) as session:
            session.run()
            spin = Control.JUMP << PAYLOAD_BITS
            engine.link.write_memory(session.address + session.image.code_address, spin.to_bytes(4, "little"))
            with pytest.raises(DeviceError, match="time-out: no result after") as caught:
                session.run()
            limits.append(int(re.search(r"after ([\d,]+)", str(caught.value))[1].replace(",", "")))
            assert limits[-1] > 4 * session.cycles
    assert limits[1] > 3 * limits[0]
    assert_identical(engine, PROGRAM, SAMPLES)


def test_a_long_run_is_not_cut_short(devices):
    count = accel.state("count", 0, accel.Format(16))
    with devices("rtl").load(accel.Graph(updates={count: count + 1}).compile()) as session:
        session.run(3000)
        assert session.read("count") == 3000 and session.cycles > 200_000


def test_damaged_programs_never_hang_the_engine(devices):
    engine, random = devices("rtl"), np.random.default_rng(0)
    endings = set()
    for _ in range(60):
        with engine.load(PROGRAM) as session:
            code = session.image.code.copy()
            code[random.integers(len(code))] ^= np.uint32(1 << random.integers(32))
            engine.link.write_memory(session.address + session.image.code_address, code.tobytes())
            try:
                session(**SAMPLES[0])
            except DeviceError as error:
                endings.add(str(error).split(": ")[1])
        assert_identical(engine, PROGRAM, SAMPLES)
    assert endings == {"illegal command", "address out of range", "time-out"}


def test_a_program_too_large_for_the_memory_is_refused(devices):
    x = accel.input("x", (1 << 15, 1 << 15), accel.Format(16))
    with pytest.raises(InputError, match=r"needs at least .* MiB"):
        devices("rtl").load_whole(accel.Graph({"y": x + 1}).compile())


def test_a_simulator_that_dies():
    with accel.open_device("rtl", engine="tiny") as engine, engine.load(PROGRAM) as session:
        engine.link.simulator._process.kill()
        with pytest.raises(DeviceError, match="the simulator has stopped"):
            session.run()


def test_a_breach_of_the_rules_reaches_the_host(monkeypatch):
    with protocol_engine() as engine, engine.load(PROGRAM) as session:
        interrupted(monkeypatch, engine, 50, lambda: engine.write("base", 0))
        with pytest.raises(DeviceError, match=f"(?s){Violation.__name__}.*outside the engine's memory"):
            session.run()


class Dying(Link):
    """A link to a real engine whose registers, once it is `dead`, all read as one value."""

    name, dead = "board", None

    def __init__(self, link):
        self.link = link

    def read_register(self, offset):
        return self.link.read_register(offset) if self.dead is None else self.dead

    def write_register(self, offset, value):
        if self.dead is None:
            self.link.write_register(offset, value)

    def read_memory(self, address, size):
        return bytes(size)

    def write_memory(self, address, data):
        pass

    def wait(self, cycles):
        return bool(self.read_register(REGISTERS["status"].offset) & 2)


@pytest.mark.parametrize("value", [0, 0xFFFFFFFF, 0xDEADBEEF, 1])
def test_a_dead_board(devices, value):
    link = Dying(devices("rtl").link)
    with EngineDevice(link).load(PROGRAM) as session:
        link.dead = value
        with pytest.raises(DeviceError, match="board: "):
            session.run()
    with pytest.raises(DeviceError, match="no engine answers"):
        EngineDevice(link)
