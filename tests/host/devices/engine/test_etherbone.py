"""The `litex:` backend: quickly on a stand-in with LiteX's own codec, and in full on LiteX's system."""

import json
import os
import random
import select
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from litex.tools.remote.etherbone import EtherbonePacket, EtherboneRecord, EtherboneWrites

import accel
from accel import DeviceError, InputError
from accel.engine.config import PRESETS
from accel.engine.registers import REGISTERS, Status
from accel.hdl.boards.catalogue import load_board
from accel.hdl.boards.litex import protocol
from accel.hdl.boards.litex.project import LitexBoard
from accel.host.devices.engine import etherbone
from accel.sim.board.litex.board import SimulatedLitex
from accel.sim.simulator import Simulator

STEP = "isa-step:inputs=15,units=14,batch=21"
EXAMPLE = Path(__file__).parents[4] / "examples" / "bare_metal"
MAIN_RAM = 0x4000_0000


class StandIn:
    """The simulated core behind a UDP port. `loses` says whether to drop a packet, either way."""

    def __init__(self):
        self.core, self.loses, self.records = Simulator(PRESETS["tiny"]), lambda: False, []
        self.system = [0, protocol.Dram.DONE, self.core.bus_address, 1 << 20]
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.backend = f"litex:127.0.0.1,port={self.socket.getsockname()[1]}"
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def access(self, address, word=None):
        if address >= protocol.SYSTEM_ADDRESS:
            index = (address - protocol.SYSTEM_ADDRESS) // 4
            self.system[index] = self.system[index] if word is None else word
            return self.system[index]
        if (offset := address - protocol.REGISTERS_ADDRESS) >= 0:
            if offset == REGISTERS["status"].offset and self.core.read(offset) & Status.BUSY:
                self.core.wait(2000)
            return self.core.read(offset) if word is None else self.core.write(offset, word)
        place = slice(address - self.core.bus_address, address - self.core.bus_address + 4)
        if word is not None:
            self.core.memory[place] = word.to_bytes(4, "little")
        return int.from_bytes(self.core.memory[place], "little")

    def serve(self):
        while (arrived := self.socket.recvfrom(2000))[0]:
            request, reply = EtherbonePacket(init=arrived[0]), EtherbonePacket()
            request.decode()
            (record,) = request.records
            self.records.append((len(arrived[0]) // 4 - protocol.HEADER_WORDS, record))
            if self.loses():
                continue
            for index, word in enumerate(record.writes.get_datas() if record.wcount else ()):
                self.access(record.writes.base_addr + 4 * index, word)
            if record.rcount:
                found = [int(self.access(address)) for address in record.reads.get_addrs()]
                # The codec does not keep the tag, which stands before the addresses.
                tag = int.from_bytes(arrived[0][-4 * len(found) - 4 :][:4], "big")
                reply.records = [answer := EtherboneRecord()]
                answer.writes = EtherboneWrites(base_addr=tag, datas=found)
                reply.encode()
                if not self.loses():
                    self.socket.sendto(reply.bytes, arrived[1])

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()
        self.core.close()


@pytest.fixture
def stand_in(simulators):
    yield (board := StandIn())
    board.close()


def test_lost_packets_change_no_bit_and_start_no_run_twice(stand_in, agrees, monkeypatch):
    monkeypatch.setattr(etherbone, "LONGEST_WAIT_SECONDS", 0.02)
    chance = random.Random(1)
    stand_in.loses = lambda: chance.random() < 0.15
    with accel.open_device(stand_in.backend) as device:
        for _ in range(4):
            agrees(device, STEP, repeat=2)
        assert device.link.retries > 10


def test_transfers_fill_their_records_and_the_board_s_buffer(stand_in):
    content = np.random.default_rng(0).bytes(20_001)
    with accel.open_device(stand_in.backend) as device:
        waiting = []

        def count_the_others():
            """The first packet of a transfer is held until the rest of the window is behind it."""
            stand_in.loses = lambda: False
            while len(waiting) < etherbone.WINDOW - 1 and select.select([stand_in.socket], [], [], 5)[0]:
                waiting.append(stand_in.socket.recv(2000))

        stand_in.loses = count_the_others
        device.link.write_words(0, content[:20_000])
        assert [len(each) for each in waiting] == [4 * (protocol.HEADER_WORDS + protocol.RECORD_WORDS)] * 6
        assert device.link.read_memory(0, 20_000) == content[:20_000]
        device.link.write_memory(3, content)
        assert device.link.read_memory(3, len(content)) == content
    assert max(size for size, _ in stand_in.records) == protocol.RECORD_WORDS


def test_a_board_that_is_taken_reset_or_silent_is_an_error(stand_in, monkeypatch):
    with accel.open_device(stand_in.backend) as device:
        with pytest.raises(InputError, match="another program is using"):
            accel.open_device(stand_in.backend)
        stand_in.system[protocol.System.OWNER] = 0
        with pytest.raises(DeviceError, match="was reset"):
            device.link.read_memory(0, 4)
    stand_in.system[protocol.System.DRAM] |= protocol.Dram.FAILED
    with pytest.raises(DeviceError, match="DRAM has failed"):
        accel.open_device(stand_in.backend)
    monkeypatch.setattr(etherbone, "SILENCE_SECONDS", 0.1)
    stand_in.loses = lambda: True
    with pytest.raises(DeviceError, match="does not answer"):
        accel.open_device(stand_in.backend)


def test_a_board_without_an_engine_is_not_written_to(stand_in):
    stand_in.access = lambda *_: 0xFFFFFFFF
    with pytest.raises(DeviceError, match="no engine answers"):
        accel.open_device(stand_in.backend)
    assert not any(record.wcount for _, record in stand_in.records)


@pytest.mark.parametrize(
    ("settings", "message"),
    [("", "litex:HOST"), (":127.0.0.1,port=70000", "from 1 to 65535"), (":127.0.0.1,baud=3", "cannot take")],
)
def test_a_bad_backend_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        accel.open_device(f"litex{settings}")


def test_transfers_overlap_runs_and_inputs_that_are_not_fed_are_kept(stand_in):
    x, scale = (accel.input(name, (600,), accel.Format(8)) for name in ("x", "scale"))
    program = accel.Graph({"y": x * scale}).compile()
    samples, factors = np.random.default_rng(0).integers(-100, 100, (2, 6, 600))
    busy, results = [], []
    with accel.open_device(stand_in.backend) as device, device.load(program) as session:

        def feed(sample):
            busy.append(stand_in.core.read(REGISTERS["status"].offset) == Status.BUSY)
            session.upload("x", sample)

        # The stand-in's engine goes on only while it is asked for its status.
        wait, stand_in.core.wait = stand_in.core.wait, lambda cycles: wait(100)
        session.upload("scale", factors[0])
        session.run_each(list(samples), feed, lambda _: results.append(session.download("y")))
        assert busy == [False] + [True] * 5 and np.array_equal(results, samples * factors[0])
        assert np.array_equal(session()["y"], results[-1]) and len(device._taken) == 1
        with pytest.raises(InputError, match="has shape"):
            session.run_each([*samples, samples], feed, lambda _: None)
        assert np.array_equal(session(x=samples[0])["y"], results[0]) and len(device._taken) == 1


@pytest.fixture
def system(simulators, riscv):
    with SimulatedLitex(LitexBoard(target="lambdaconcept_ecpix5", riscv=True)) as simulated:
        yield simulated


def noisy(chance):
    def cable(frame):
        if chance.random() < 0.04:
            return b""
        damaged = bytearray(frame)
        if chance.random() < 0.04:
            damaged[chance.randrange(len(frame))] ^= 1 << chance.randrange(8)
        return bytes(damaged)

    return cable


@pytest.mark.full
@pytest.mark.parametrize("is_noisy", [False, True])
def test_litex_s_system_agrees_with_numpy(system, agrees, data, is_noisy):
    with accel.open_device(system.backend) as device:
        if is_noisy:
            system.network.cable = noisy(random.Random(0))
        agrees(device, "isa-step:inputs=40,units=36,batch=50", repeat=3)
        agrees(device, data / "tflite" / "dscnn_int8.tflite")
        assert device.link.retries > 10 or not is_noisy


@pytest.mark.full
def test_the_link_has_the_rate_that_reports_assume(system):
    """The clock is the system's own timer, which counts down."""
    board, size = load_board("ecpix5"), 1 << 16
    registers = json.loads(system.project.files["csr.json"])["csr_registers"]
    with accel.open_device(system.backend) as device:
        link = device.link

        def timer(name, value):
            link.write_words(
                registers[f"timer0_{name}"]["addr"] - link.bus_address, value.to_bytes(4, "little")
            )

        def now():
            timer("update_value", 1)
            return int.from_bytes(
                link.read_words(registers["timer0_value"]["addr"] - link.bus_address, 4), "little"
            )

        timer("en", 0), timer("load", 1 << 31), timer("en", 1)
        marks = [now(), link.write_memory(0, bytes(size)) or now(), link.read_memory(0, size) and now()]
    writing, reading = size * board.clock_mhz / -np.diff(marks)
    print(f"{writing:.1f} MB/s to the board and {reading:.1f} back, with {link.retries} retries")
    assert writing >= board.link_megabytes


@pytest.mark.full
def test_bare_metal_c_runs_two_models(system, command, tool, data, tmp_path):
    for name, content in system.project.files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    for prefix, target in (("first", data / "tflite" / "dscnn_int8.tflite"), ("second", STEP)):
        command(f"compile {target} --prefix {prefix} --engine {tmp_path}/accel_engine.toml -o {tmp_path}")
    subprocess.run([tool("make"), "-f", EXAMPLE / "Makefile", "BOARD=."], cwd=tmp_path, check=True)
    with accel.open_device(system.backend) as device:
        device.link.write_memory(MAIN_RAM - device.link.bus_address, (tmp_path / "firmware.bin").read_bytes())
    console, printed = os.open(system.port, os.O_RDWR | os.O_NOCTTY), b""
    for awaited, typed in ((b"litex\x1b[0m> ", f"boot {MAIN_RAM:#x}\n".encode()), (b"finished", b"")):
        while awaited not in printed:
            assert select.select([console], [], [], 900)[0], printed
            printed += os.read(console, 4096)
        os.write(console, typed)
    os.close(console)
    assert b"first: identical\r\nsecond: identical" in printed
