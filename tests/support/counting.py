"""The simulated engine with counters in its bench, which watch its enables through hierarchical names."""

import re

import numpy as np

from accel.engine.commands import Source
from accel.sim import simulator


def _increments(config):
    """By event, what a cycle adds to it, in SystemVerilog. Paths start at the engine."""
    slots, lanes = range(config.port_elements), range(config.lanes)

    def enables(paths):
        return " + ".join(f"int'({path}__enable)" for path in paths)

    def issued(condition, count=config.lanes):
        return f"({{lanes.sequencer}}.advance && ({condition}) ? {count} : 0)"

    def sourced(*sources):
        fields = (f"{{lanes.sequencer}}.now__{name}" for name in "abmcnds")
        return issued(" || ".join(f"{field} == {source:d}" for field in fields for source in sources))

    def fires(stream, count, condition="1"):
        return f"({stream}valid && {stream}ready && {condition} ? {count} : 0)"

    buffers = {"a": "matrix", "b": "matrix", "x": "lanes", "y": "lanes", "z": "lanes", "mask": "lanes"}
    rows, word = ("{load.rows}", "{store.rows}"), config.port_bytes
    return {
        **{
            f"{name}_write": enables(f"{{{unit}.{name}}}.write__{slot}" for slot in slots)
            for name, unit in buffers.items()
        },
        "table_write": enables(f"{{lanes.tables{lane}}}.write__{slot}" for lane in lanes for slot in (0, 1)),
        "index_write": enables(f"{path}.index__{slot}" for path in rows for slot in (0, 1)),
        "sum_write": enables(f"{{lanes.sums{half}_{lane}}}.write" for half in (0, 1) for lane in lanes),
        "out_write": enables(f"{{store.out}}.write__{lane}" for lane in lanes),
        "multiply_add": f"{{matrix.array}}.valid * {config.multipliers}",
        "a_read": f"{{matrix.sequencer}}.advance * {config.rows}",
        "b_read": f"{{matrix.sequencer}}.advance * {config.columns}",
        "lane_operation": issued("1"),
        "x_read": sourced(Source.X),
        "y_read": sourced(Source.Y, Source.YZ),
        "z_read": sourced(Source.Z, Source.YZ),
        "sum_read": f"{sourced(Source.SUM0)} + {sourced(Source.SUM1)}",
        "mask_read": issued("{lanes.sequencer}.now__masked"),
        "table_read": issued("{lanes.sequencer}.now__lookup", 2 * config.lanes),
        "index_read": " + ".join(f"({path}.advance && {path}.now__indexed ? 2 : 0)" for path in rows),
        "out_read": fires(
            "{store.walker}.beats__", f"$countones({{store.walker}}.beats__payload[{len(slots) - 1}:0])"
        ),
        "local_read": fires("{local}.load__data__", word, "{local}.loading"),
        "local_write": fires("{local}.store__data__", word, "{local}.storing"),
        "port_fetch": f"{{port}}.fetch__data__valid * {word}",
        "port_read": f"{fires('m_axi_r', word)} - {{port}}.fetch__data__valid * {word}",
        "port_write": fires("m_axi_w", word),
    }


def _with_counters(config, bench, sources=simulator.sources):
    files = sources(config, bench)

    def resolved(match):
        """Amaranth numbers an instance whose name a signal has too."""
        name = re.search(rf"module \\accel_engine\.engine\.({match[1]}(\$\d+)?) ", files["engine.v"])[1]
        return "engine.engine." + ".".join(f"\\{part} " for part in name.split("."))

    lines = []
    for place, increment in enumerate(_increments(config).values()):
        lines += [
            f"int unsigned count{place} = 0;",
            "always @(posedge aclk) begin",
            f"  if (trace_busy) count{place} <= (was_busy ? count{place} : 0) + {increment};",
            f"  else if (was_busy) memory_write(MEMORY_BYTES - {4 * (place + 1)}, count{place}, 15);",
            "end",
        ]
    counters = re.sub(r"\{([\w.]+)\}", resolved, "\n".join(lines))
    return files | {"bench.sv": files["bench.sv"].replace("endmodule", f"{counters}\nendmodule")}


def add_counters(monkeypatch):
    """To every simulator that is built from now on. Its engine must have a local memory."""
    monkeypatch.setattr(simulator, "sources", _with_counters)


def counted(device):
    """The events of a device's last run, which the bench leaves at the top of the memory."""
    names = list(_increments(device.config))
    data = device.link.read_memory(device.config.memory_bytes - 4 * len(names), 4 * len(names))
    return dict(zip(names, np.frombuffer(data, "<u4")[::-1].tolist()))
