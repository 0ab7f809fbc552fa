"""A LiteX board, simulated."""

from __future__ import annotations

from pathlib import Path

from accel.hdl.boards.litex import project
from accel.sim import verilator
from accel.sim.board.litex.network import LOOPBACK, Network
from accel.sim.board.process import BoardProcess

_FOLDER = Path(__file__).parent
BENCH = (_FOLDER / "bench.sv", _FOLDER / "ethernet.cpp", _FOLDER.parent / "terminal.cpp")


class SimulatedLitex(BoardProcess):
    """`backend` reaches it over `network`, and `port` is the terminal with its processor's console."""

    def __init__(self, board: project.LitexBoard) -> None:
        self.project = project.generate(board, "accel.sim.board.litex.system")
        design = {
            Path(x).name: text for x, text in self.project.files.items() if x.startswith(project.GATEWARE)
        }
        sources = {name: text.decode() for name, text in design.items() if name.endswith(".v")}
        sources |= {path.name: path.read_text() for path in BENCH}
        simulator = verilator.build("board", dict, (sources,), ["never"])
        self.network = Network(board.ip)
        self.backend = f"litex:{LOOPBACK},port={self.network.port}"
        with self.network.wire as wire:
            super().__init__(
                [str(simulator)],
                descriptors={"ACCEL_WIRE": wire.fileno()},
                files={name: text for name, text in design.items() if name.endswith(".init")},
            )
