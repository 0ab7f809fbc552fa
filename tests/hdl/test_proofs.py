"""Safety of the queues and handshakes, for all inputs and all time.

Each function states a block's claims, and returns a busy state. That the prover can reach it shows that the
assumptions leave the block room to work.
"""

from unittest import mock

import pytest
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import Descriptor, Field, Source, Unit, descriptors
from accel.engine.config import PRESETS
from accel.hdl.compute.array import array_type
from accel.hdl.compute.lanes import Lanes
from accel.hdl.compute.matrix import Matrix, cell_delay
from accel.hdl.control.dispatch import Dispatcher
from accel.hdl.control.registers import Registers
from accel.hdl.parts import fires, queue
from accel.hdl.sequencer import Sequencer
from accel.hdl.transfer.axi import PAGE_BITS
from accel.hdl.transfer.local import LocalMemory
from accel.hdl.transfer.port import OUTSTANDING, Port
from accel.hdl.transfer.rows import Rows
from tests.support.formal import Proof, implies

CONFIG = PRESETS["tiny"].replace(queue_words=4, max_burst=8)
PROMPTLY = 4


class Queue(wiring.Component):
    def __init__(self, width, depth):
        self.width, self.depth = width, depth
        super().__init__({"into": In(stream.Signature(width)), "out": Out(stream.Signature(width))})

    def elaborate(self, platform):
        m = Module()
        into, out = queue(m, "queue", self.width, self.depth)
        wiring.connect(m, wiring.flipped(self.into), wiring.flipped(into))
        wiring.connect(m, out, wiring.flipped(self.out))
        return m


def any_queue(width, depth):
    proof = Proof(block := Queue(width, depth))
    into, out = block.into, block.out
    level = proof.count(fires(into), fires(out), depth)
    # The queue treats all bits alike, so one stands for the others.
    at_front, saved = proof.follow(fires(into), into.payload[0], fires(out), level)
    proof.claim("it never overflows", level <= depth)
    proof.claim("it takes items until it is full", implies(level < depth - 1, into.ready))
    proof.claim("it invents no item", implies(out.valid, level))
    proof.claim("it withholds no item", ~proof.lasts((level != 0) & ~out.valid, PROMPTLY))
    proof.claim("items leave in order, unchanged", implies(at_front & out.valid, out.payload[0] == saved))
    proof.claim("its output is steady", proof.steady(out.valid, out.ready, out.payload[0]))
    return proof, level == depth


def plain_queue():
    return any_queue(1, 4)


def buffered_queue():
    return any_queue(9, 4)


def sequencer():
    fields = [Field(name, 2, "") for name in ("count0", "count1", "x", "x_step0", "x_step1")]
    proof = Proof(block := Sequencer(Descriptor(0, fields[:1], fields[1:]), streams="x", queue_words=4))
    now, waiting = (Cat(getattr(side, field.name) for field in fields) for side in (block.now, block.next))
    proof.assume(implies(block.advance, block.active))
    queued = proof.count(fires(block.words) & (block.words.payload.register == 0), block.starting, 8)
    inner, outer = Signal(2), Signal(2)
    ends = Cat(inner == block.now.count0, outer == block.now.count1)
    with proof.m.If(block.starting):
        proof.m.d.sync += [inner.eq(0), outer.eq(0)]
    with proof.m.Elif(block.advance):
        proof.m.d.sync += [inner.eq(Mux(ends[0], 0, inner + 1)), outer.eq(outer + ends[0])]
    finishing = block.advance & ends.all()
    cleared = proof.past(block.clear) & (waiting == proof.past(waiting))
    proof.claim("only a launched command starts", implies(block.starting, queued))
    proof.claim("it starts only once it was cleared", implies(block.starting, cleared))
    proof.claim("it starts after the one before", implies(block.starting, ~block.active | finishing))
    proof.claim("it runs as it was launched", now == proof.past(Mux(block.starting, waiting, now)))
    proof.claim("each loop has its count of turns", implies(block.active, block.ending == ends.all()))
    proof.claim(
        "it runs to its end", block.active == proof.past(block.starting | (block.active & ~finishing))
    )
    return proof, block.starting & finishing & (outer == 1) & (inner == 1)


class Compute(wiring.Component):
    """The matrix unit and the lanes, with any commands at any time."""

    def __init__(self, config):
        self.matrix, self.lanes = Matrix(config), Lanes(config)
        super().__init__({})

    def elaborate(self, platform):
        m = Module()
        m.submodules.matrix, m.submodules.lanes = self.matrix, self.lanes
        wiring.connect(m, self.lanes.drain, self.matrix.drain)
        return m


def array_to_lanes(config=CONFIG):
    proof, read_delay = Proof(block := Compute(config)), cell_delay(config) + 1
    matrix, lanes, array = block.matrix, block.lanes, proof.inner("matrix", "array")
    for unit in (matrix, lanes):
        proof.inputs += [unit.words.valid, unit.words.payload.as_value()]
    proof.inputs += [*matrix.finished, *lanes.finished]
    captured = proof.past(array.valid & array.last, array_type(config).delay - 1)
    held = proof.count(captured, proof.past(lanes.drain.release, read_delay), 1)
    draining = lanes.working & (proof.inner("lanes", "sequencer").now.a == Source.ARRAY)
    proof.claim("no tile overwrites one that is not drained", held <= 1)
    proof.claim("the lanes read only a tile that is there", implies(proof.past(draining, read_delay), held))
    proof.claim("only a full array is released", implies(lanes.drain.release, lanes.drain.full))
    if config.packing > 1:
        waiting = Signal()
        ends = array.valid & (waiting | array.last)
        with proof.m.If(array.valid):
            proof.m.d.sync += waiting.eq(~ends)
        proof.claim("each pair of products has two cycles", ~(ends & proof.past(ends)))
    return proof, captured & (held == 1)


def packed_array_to_lanes():
    return array_to_lanes(CONFIG.replace(packing=2))


def uneven_array_to_lanes():
    return array_to_lanes(CONFIG.replace(rows=6, columns=6, packing=2))


def local_memory():
    """Between units that change sides only when they are idle, and a port that answers only its own."""
    proof = Proof(block := LocalMemory(CONFIG.replace(local_bytes=1024)))
    load, store, most = block.load, block.store, 4 * CONFIG.max_burst

    def words(bursts, is_local):
        return Mux(fires(bursts) & is_local, bursts.payload.length + 1, 0)

    owed = proof.count(words(load.bursts, block.loading), fires(load.data) & block.loading, most)
    due = proof.count(words(store.bursts, block.storing), fires(store.data) & block.storing, most)
    proof.assume(implies(owed != 0, block.loading) & implies(due != 0, block.storing))
    offered = load.data.valid & block.loading
    proof.claim("it invents no word", implies(offered, owed))
    proof.claim("it withholds no word", ~proof.lasts((owed != 0) & ~offered, PROMPTLY))
    proof.claim(
        "it takes the words of a burst, and no more", implies(block.storing, store.data.ready == (due != 0))
    )
    proof.claim("the port sees none of its loads", ~(block.loading & block.far_load.bursts.valid))
    far = block.far_store
    proof.claim("nor of its stores", ~(block.storing & (far.bursts.valid | far.data.valid)))
    return proof, (owed == 3) & (due == 2) & offered


def _port():
    """The port, between clients that do anything and a memory that answers only what was asked."""
    proof = Proof(port := Port(CONFIG))
    bus = port.bus
    taken = {
        name: getattr(bus, f"{name}valid") & getattr(bus, f"{name}ready")
        for name in ("ar", "r", "aw", "w", "b")
    }
    reads = proof.count(taken["ar"], taken["r"] & bus.rlast, OUTSTANDING)
    addressed = proof.count(taken["aw"], taken["b"], OUTSTANDING)
    filled = proof.count(taken["w"] & bus.wlast, taken["b"], OUTSTANDING)
    proof.assume(implies(bus.rvalid, reads))
    proof.assume(implies(bus.bvalid, (addressed != 0) & (filled != 0)))
    return proof, port, taken, (reads, addressed, filled)


def port_handshakes():
    proof, port, taken, (reads, addressed, _) = _port()
    bus = port.bus
    proof.claim("AR is steady", proof.steady(bus.arvalid, bus.arready, bus.araddr, bus.arlen))
    proof.claim("AW is steady", proof.steady(bus.awvalid, bus.awready, bus.awaddr, bus.awlen))
    proof.claim("W is steady", proof.steady(bus.wvalid, bus.wready, bus.wdata, bus.wstrb, bus.wlast))
    proof.claim("its queues have room", (reads <= OUTSTANDING) & (addressed <= OUTSTANDING))
    busy = Cat(reads, addressed, bus.arvalid, bus.awvalid).any()
    proof.claim("quiet means that no burst is under way", implies(port.quiet, ~busy))
    # This memory may answer with too few words, for which the port rightly holds later reads back.
    answered = Signal()
    proof.m.d.sync += answered.eq(answered | taken["r"])
    for name, client, may_issue in (("ar", port.load, ~answered), ("aw", port.store, 1)):
        offered = may_issue & port.running & port.quiet & client.bursts.valid & (port.fault == 0)
        proof.claim(f"{name}valid does not wait for ready", ~proof.lasts(offered, PROMPTLY))
    proof.claim("a stopped port takes every answer", ~proof.lasts(~port.running & ~bus.rready, PROMPTLY))
    return proof, (reads == 2) & (addressed == 2) & bus.bvalid


def port_window():
    proof, port, _, _ = _port()
    bus, base = port.bus, 0xA0003
    proof.assume((port.base_page == base) & (port.pages == 5))
    for name in ("ar", "aw"):
        page = getattr(bus, f"{name}addr")[PAGE_BITS:]
        inside = (base <= page) & (page < base + 5)
        proof.claim(f"{name}addr is in the window", implies(getattr(bus, f"{name}valid"), inside))
    return proof, bus.awvalid & (bus.awaddr[PAGE_BITS:] == base + 4)


@mock.patch("accel.hdl.transfer.port.OUTSTANDING", 2)
def port_write_data():
    """With two bursts under way: the queues are proved apart, and eight are beyond the prover."""
    proof, port, taken, _ = _port()
    bus, ends = port.bus, taken["w"] & port.bus.wlast
    announced = bus.awvalid & ~proof.past(bus.awvalid & ~bus.awready)
    owed = proof.count(announced, ends, OUTSTANDING)
    beat = Signal(range(CONFIG.max_burst))
    with proof.m.If(taken["w"]):
        proof.m.d.sync += beat.eq(Mux(bus.wlast, 0, beat + 1))
    at_front, length = proof.follow(announced, bus.awlen[: len(beat)], ends, owed)
    proof.claim("data belongs to a burst", implies(bus.wvalid, owed))
    proof.claim("wlast matches awlen", implies(at_front & bus.wvalid, bus.wlast == (beat == length)))
    due = (owed != 0) & (port.store.data.valid | ~port.running)
    proof.claim("wvalid waits for neither ready", ~proof.lasts(due & ~bus.wvalid, PROMPTLY))
    return proof, at_front & ends & (length == 2)


def bursts(config=CONFIG, unit=Unit.STORE):
    proof = Proof(rows := Rows(config, descriptors(config)[unit]))
    sequencer, offer = rows.sequencer, rows.bursts
    proof.inputs += [sequencer.words.valid, sequencer.words.payload.as_value(), sequencer.clear]
    first, length = offer.payload.word[: len(offer.payload.length)], offer.payload.length
    within = first + length < CONFIG.max_burst
    proof.claim("a burst stays in its aligned block, and so in its page", implies(offer.valid, within))
    proof.claim("a burst is steady", proof.steady(offer.valid, offer.ready, offer.payload))
    return proof, fires(offer) & (first == 1) & (length == 2)


def dealing_bursts():
    return bursts(CONFIG.replace(lanes=4, port_bits=64), Unit.LOAD)


@mock.patch.multiple("accel.hdl.control.dispatch", FETCH_BURST=2, FETCH_AHEAD=4)
def command_fetch():
    """With fetches of two words, for the same reason."""
    proof = Proof(block := Dispatcher(CONFIG))
    fetch = block.fetch
    asked = proof.count(fires(fetch.bursts) * 2, fetch.data.valid, 6)
    proof.assume(implies(fetch.data.valid, asked))
    proof.claim("fetched words always find room", implies(fetch.data.valid, fetch.data.ready))
    return proof, fires(block.words.lanes)


def registers():
    proof = Proof(block := Registers(CONFIG))
    bus = block.bus
    proof.assume(proof.steady(bus.awvalid, bus.awready) & proof.steady(bus.wvalid, bus.wready))
    reads = proof.count(bus.arvalid & bus.arready, bus.rvalid & bus.rready, 1)
    addresses = proof.count(bus.awvalid & bus.awready, bus.bvalid & bus.bready, 1)
    words = proof.count(bus.wvalid & bus.wready, bus.bvalid & bus.bready, 1)
    settings = Cat(block.base_page, block.pages, block.repeat)
    proof.claim("R is steady", proof.steady(bus.rvalid, bus.rready, bus.rdata, bus.rresp))
    proof.claim("B is steady", proof.steady(bus.bvalid, bus.bready, bus.bresp))
    proof.claim("each read gets one answer", reads == bus.rvalid)
    proof.claim("each write gets one answer", (addresses == bus.bvalid) & (words == bus.bvalid))
    proof.claim("a write is taken", ~proof.lasts(bus.awvalid & bus.wvalid & ~bus.bvalid, PROMPTLY))
    proof.claim("settings hold during a run", implies(block.busy, settings == proof.past(settings)))
    proof.claim("done is not busy", ~(block.interrupt & block.busy) & implies(block.running, block.busy))
    proof.claim(
        "done waits for the bus",
        implies(block.interrupt & ~proof.past(block.interrupt), proof.past(block.quiet)),
    )
    return proof, block.interrupt & bus.rvalid


BLOCKS = [
    *(plain_queue, buffered_queue, sequencer, array_to_lanes, packed_array_to_lanes),
    *(port_handshakes, port_window, port_write_data, bursts, command_fetch, registers),
    *(local_memory, dealing_bursts),
]


@pytest.mark.parametrize("block", [*BLOCKS, pytest.param(uneven_array_to_lanes, marks=pytest.mark.full)])
def test_claims_hold(block):
    proof, _ = block()
    assert proof.broken() is None


@pytest.mark.parametrize(
    "block", [BLOCKS[0], *(pytest.param(each, marks=pytest.mark.full) for each in BLOCKS[1:])]
)
def test_the_prover_reaches_a_busy_state(block):
    proof, busy = block()
    proof.claims = {"it is never busy": ~busy}
    assert proof.broken() == "it is never busy"
