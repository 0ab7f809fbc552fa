"""The monitor must object to each kind of breach, or its silence would prove nothing."""

from collections import defaultdict

import pytest

from accel.engine.config import PRESETS
from accel.sim.protocol.monitor import Monitor, Violation


def offer(channel, ready=1, **payload):
    if channel in ("m_axi_ar", "m_axi_aw"):
        payload = {"size": 2, "burst": 1} | payload
    return {channel + name: value for name, value in (payload | {"valid": 1, "ready": ready}).items()}


def watch(*cycles):
    monitor = Monitor(PRESETS["tiny"].replace(max_burst=16))
    monitor.window = range(0x2000)
    for signals in cycles:
        monitor.cycle(defaultdict(int, signals).__getitem__)
    return monitor


BREACHES = [
    ("crosses a 4 KiB boundary", [offer("m_axi_ar", addr=0xFFC, len=1)]),
    ("longer than max_burst", [offer("m_axi_aw", len=16)]),
    ("narrow or unaligned", [offer("m_axi_aw", addr=2)]),
    ("not a plain one", [offer("m_axi_ar", burst=2)]),
    ("outside the engine's memory", [offer("m_axi_aw", addr=0x2000)]),
    ("fell before", [offer("m_axi_ar", ready=0), {}]),
    ("changed from", [offer("m_axi_w", ready=0, strb=1), offer("m_axi_w", strb=3)]),
    ("wlast does not match", [offer("m_axi_aw", len=1), offer("m_axi_w", last=1)]),
    ("wlast does not match", [offer("m_axi_w"), offer("m_axi_aw", len=0)]),
    ("before its address", [offer("s_axi_r")]),
    ("precedes its write", [offer("s_axi_aw"), offer("s_axi_b")]),
    ("bursts are under way", [offer("m_axi_ar", len=1), offer("m_axi_r"), {"interrupt": 1}]),
]


@pytest.mark.parametrize(("rule", "cycles"), BREACHES)
def test_breach(rule, cycles):
    watch(*cycles[:-1])
    with pytest.raises(Violation, match=rule):
        watch(*cycles)


def test_data_may_come_before_its_address():
    cycles = [offer("m_axi_w"), offer("m_axi_w", last=1), offer("m_axi_aw", ready=0, len=1)]
    monitor = watch(*cycles, offer("m_axi_aw", len=1), offer("m_axi_b"), {"interrupt": 1})
    assert monitor.stalls == {"m_axi_aw": 1}
