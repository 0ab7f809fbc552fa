"""A design's Amaranth component in Amaranth's own simulator, which needs no compiler."""

import numpy as np
from amaranth.sim import Simulator

from accel.dataflow.ports import SATURATIONS
from accel.host.devices.reference import NumpySession


async def access(context, bus, address, word=None, strobes=0b1111):
    """One AXI4-Lite access. Returns the response and the word read."""
    channels = ("ar",) if word is None else ("aw", "w")
    context.set(bus.araddr, address), context.set(bus.awaddr, address)
    context.set(bus.wdata, word or 0), context.set(bus.wstrb, strobes)
    context.set(bus.bready, 1), context.set(bus.rready, 1)
    for channel in channels:
        context.set(getattr(bus, f"{channel}valid"), 1)
    await context.tick().until(getattr(bus, f"{channels[0]}ready"))
    for channel in channels:
        context.set(getattr(bus, f"{channel}valid"), 0)
    return await context.tick().sample(bus.rresp, bus.rdata).until(bus.rvalid | bus.bvalid)


def simulate(component, *benches):
    simulator = Simulator(component)
    simulator.add_clock(1e-8)
    for bench in benches:
        simulator.add_testbench(bench)
    simulator.run()


def play(design, samples, stalls=0.0, seed=0):
    """Send samples of integers. Returns their outputs, the saturations, and the cycles at which runs end."""
    component, ports, random = design.component(), design.ports, np.random.default_rng(seed)
    waiting = {
        port: [beat for sample in samples for beat in port.to_beats(sample.get(port.name, 0)).tolist()]
        for port in ports.inputs
    }
    given, ends, counts = {port: [] for port in ports.outputs}, {}, []
    streams = {port: getattr(component, port.identifier) for port in (*waiting, *given)}
    watched = [signal for beats in streams.values() for signal in (beats.valid, beats.ready, beats.payload)]
    patience = 20 * (design.latency_cycles + design.interval_cycles) * len(samples) + 1000

    async def bench(context):
        held, first = set(), None
        for cycle in range(patience):
            if cycle % 16 == 0:
                # Some ports stand still for a spell, so that queues fill up.
                rates = dict(zip(streams, random.choice([0, stalls, 1], len(streams), p=[0.3, 0.5, 0.2])))
            for port, beats in streams.items():
                is_willing = not stalls or bool(random.random() >= rates[port])
                if port in given:
                    context.set(beats.ready, is_willing)
                elif port not in held:
                    context.set(beats.valid, is_willing and bool(waiting[port]))
                    context.set(beats.payload, (waiting[port] or [[0]])[0])
            _, _, is_busy, *seen = await context.tick().sample(component.busy, *watched)
            held = {port for port, valid, ready in zip(streams, seen[::3], seen[1::3]) if valid and not ready}
            for port, valid, ready, payload in zip(streams, seen[::3], seen[1::3], seen[2::3]):
                first = cycle if first is None and valid and ready else first
                if valid and ready and port in given:
                    given[port].append(list(payload))
                    ends[(len(given[port]) - 1) // port.beats] = cycle - first + 1
                elif valid and ready:
                    waiting[port].pop(0)
                    is_busy = True
            is_whole = all(len(beats) >= port.beats * len(samples) for port, beats in given.items())
            if is_whole and not any(waiting.values()) and not is_busy:
                counts.append((await access(context, component.control, SATURATIONS))[1])
                return
        raise AssertionError("the design has locked up")

    simulate(component, bench)
    outputs = [{} for _ in samples]
    for port, beats in given.items():
        for own, run in zip(outputs, np.reshape(beats, (len(samples), port.beats, port.lanes)), strict=True):
            own[port.name] = port.from_beats(run)
    return outputs, counts[0], list(ends.values())


def random_samples(program, count, seed=0):
    random = np.random.default_rng(seed)
    inputs = program.named("input").items()
    return [
        {name: random.integers(port.buffer.low, port.buffer.high + 1, port.shape) for name, port in inputs}
        for _ in range(count)
    ]


def assert_as_numpy(design, samples, stalls=0.0, seed=0):
    """Returns the cycles at which runs end."""
    outputs, saturations, ends = play(design, samples, stalls, seed)
    with NumpySession(design.program) as session:
        for sample, found in zip(samples, outputs, strict=True):
            for name, integers in sample.items():
                session.upload(name, integers)
            session.run()
            for name, integers in found.items():
                np.testing.assert_array_equal(integers, session.download(name), name)
        assert saturations == session.saturations
    return ends


def integer_samples(case):
    ports = case.program.ports
    return [
        {name: ports[name].saturated(ports[name].steps(x))[0] for name, x in each.items()}
        for each in case.samples
    ]
