import random

from amaranth.sim import Simulator

from accel.engine.config import PRESETS
from accel.engine.registers import REGISTERS, Action
from accel.hdl.control.registers import Registers


def test_a_write_changes_the_bytes_that_it_strobes():
    block, chance = Registers(PRESETS["tiny"]), random.Random(0)
    bus, kept = block.bus, {"base": 0xFFFF_F000, "size": 0x07FF_F000, "repeat": 0x00FF_FFFF}

    async def write(context, name, value, strobes):
        for signal, level in ((bus.awaddr, REGISTERS[name].offset), (bus.wdata, value), (bus.wstrb, strobes)):
            context.set(signal, level)
        for level in (1, 0):
            for signal in (bus.awvalid, bus.wvalid):
                context.set(signal, level)
            await context.tick().until(bus.awready if level else bus.bvalid)

    async def bench(context):
        for signal in (bus.bready, bus.rready, bus.arvalid):
            context.set(signal, 1)
        expected = {"base": 0, "size": 0, "repeat": 1}
        for _ in range(60):
            name, value, strobes = chance.choice(list(kept)), chance.getrandbits(32), chance.getrandbits(4)
            mask = sum(0xFF << 8 * byte for byte in range(4) if strobes >> byte & 1) & kept[name]
            expected[name] = expected[name] & ~mask | value & mask
            await write(context, name, value, strobes)
            context.set(bus.araddr, REGISTERS[name].offset)
            await context.tick().repeat(3)
            assert context.get(bus.rdata) == expected[name]
        for strobes, starts in ((0b1110, False), (0b0001, True)):
            await write(context, "control", int(Action.START), strobes)
            await context.tick()
            assert context.get(block.busy) == starts

    simulator = Simulator(block)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
