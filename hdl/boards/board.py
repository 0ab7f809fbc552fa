"""What describes a board: its budget, the system around its engine, and how to build for it."""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from accel.engine.config import PRESETS, EngineConfig
from accel.errors import InputError, UnavailableError
from accel.hdl.boards.chip import Sdram
from accel.hdl.boards.link.protocol import DEFAULT_BAUD
from accel.hdl.synthesis import FAMILIES, RESOURCES

SLOWEST_MHZ, FASTEST_MHZ = 20, 110
"""Above this range, the SDRAM's read data would come after the edge that captures it."""


ECP5_BUDGETS: dict[str, dict[str, Any]] = {
    # So small a chip routes with every multiplier in use, if it leaves logic for the link and for routing.
    "25F": {"luts": 18_000, "ffs": 18_000, "dsps": 28, "block_rams": 55, "usable": 1.0},
    "45F": {"luts": 43_848, "ffs": 43_848, "dsps": 72, "block_rams": 107, "usable": 0.85},
    "85F": {"luts": 83_640, "ffs": 83_640, "dsps": 156, "block_rams": 207, "usable": 0.85},
}
"""What an engine may take of each size of ECP5. The serial link takes one RAM block."""
# The open tools treat a 12F as the 25F whose die it has.
ECP5_BUDGETS["12F"] = ECP5_BUDGETS["25F"]

SERIAL_MEGABYTES = 0.29
"""The payload that the serial link carries in a second at `DEFAULT_BAUD`, after its framing."""

LITEX_ENGINE = PRESETS["de2i150"].replace(
    columns=8,
    packing=2,
    a_words=8192,
    b_words=16384,
    x_words=2048,
    y_words=2048,
    z_words=2048,
    out_words=2048,
    sum_words=4096,
    wide_sum_words=1024,
    read_ahead=64,
    memory_bytes=64 << 20,
)
"""The default on LiteX boards."""

ETHERBONE_SYSTEM: dict[str, Any] = {
    "port_bits": 128,
    "memory_width": 32,
    "memory_latency_ns": 400,
    "link": "Etherbone",
    "link_latency_us": 3000,
    "host_megaops": 10_000,
    "host_megasamples": 500,
}
"""A LiteX board with 16 bits of DDR3, and a PC on its network. A run takes some 15 round trips."""

SMALLEST, LARGEST = 1e-6, 1e12
LONGEST_LATENCY = 100_000
BUILD_FIELDS = ("platform", "litex", "vivado", "loader", "engine", "baud", "sdram")

_USUAL: Any = None
"""A default that depends on whether the board has a `platform`, and is filled in when the board is made."""


@dataclass(frozen=True, kw_only=True)
class Board:
    """A board to predict for, to search engines for and, if it has a `platform`, to build for.

    An ECP5 board needs only `platform`, `loader`, `engine` and `clock_mhz`: its budget then follows from its
    FPGA, and its system from its SDRAM and serial link. Any other board needs a `family` and at least one
    limit, and has the DE2i-150's system by default. The system's figures are assumptions.

    Args:
        name: What reports call it. By default, its platform's class.
        family: The cells in which resources are counted: `ecp5`, `xc7`, `xcup` or `cyclonev`.
        luts: The limit on LUTs. For this and the next four, `None` is no limit.
        ffs: The limit on flip-flops.
        dsps: The limit on multiplier blocks.
        block_rams: The limit on RAM blocks, of 18 Kbit or M10K.
        memory_bits: The limit on bits of on-chip memory.
        usable: The share of the LUTs, flip-flops and multipliers that the engine may take and still route.
        port_bits: The widest memory port.
        max_burst: The most beats in one of its bursts, if that is limited.
        memory_bytes: The size of the memory behind it.
        clock_mhz: The engine's clock.
        memory_mhz: The memory's clock.
        memory_width: The bits that the memory moves in one of its own cycles.
        memory_latency_ns: The time that the memory takes to answer.
        link: What reports call the link to the host.
        link_megabytes: Millions of bytes of payload that it carries in a second.
        link_latency_us: What starting a run and seeing it end adds.
        host_megaops: Millions of multiply-adds, or other operations, that the host alone does in a second.
        host_megasamples: Millions of input values that the host prepares in a second.
        platform: An ECP5 class of amaranth-boards with an `sdram`, a `uart` and a `led`, as `module:name`.
        litex: The board's target in litex-boards, if it is built through LiteX.
        vivado: The Zynq kit whose Vivado project it is built as: `pynq_z2` or `kv260`.
        loader: openFPGALoader's name for the board.
        engine: The engine to build, and to predict for when no other is given.
        baud: The serial link's rate.
        sdram: The memory chip's geometry and timing.

    Raises:
        InputError: If a value is of the wrong kind or out of range, or there is no limit.

    Example:
        >>> board = accel.Board(name="small", family="xc7", luts=17_600, dsps=80, usable=0.5)
        >>> board.limits
        {'luts': 8800, 'dsps': 40}
    """

    name: str = _USUAL
    family: str = _USUAL
    luts: int | None = None
    ffs: int | None = None
    dsps: int | None = None
    block_rams: int | None = None
    memory_bits: int | None = None
    usable: float = _USUAL
    port_bits: int = _USUAL
    max_burst: int | None = None
    memory_bytes: int = _USUAL

    clock_mhz: float = 50
    memory_mhz: float = _USUAL
    memory_width: int = _USUAL
    memory_latency_ns: float = _USUAL
    link: str = _USUAL
    link_megabytes: float = _USUAL
    link_latency_us: float = _USUAL
    host_megaops: float = _USUAL
    host_megasamples: float = _USUAL

    platform: str = ""
    litex: str = ""
    vivado: str = ""
    loader: str = ""
    engine: EngineConfig | None = None
    baud: int = DEFAULT_BAUD
    sdram: Sdram = dataclasses.field(default_factory=Sdram)

    def __post_init__(self) -> None:
        if type(self.baud) is not int or self.baud < 1:
            raise InputError(f"the baud rate must be more than 0, not {self.baud}")
        usual = _PCIE_SYSTEM | (self._ecp5_system() if self.platform else {})
        for name, value in usual.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        self._check_kinds()
        object.__setattr__(self, "family", self.family.lower())
        if self.family not in FAMILIES:
            raise InputError(f"family must be one of {', '.join(FAMILIES)}, not '{self.family}'")
        if not self.limits:
            raise InputError(f"a board needs a limit on at least one of {', '.join(RESOURCES)}")
        if self.usable > 1:
            raise InputError(f"usable is a share, at most 1, not {self.usable}")
        if self.port_bits < 32 or self.memory_bytes < 1 << 16:
            raise InputError("an engine needs port_bits of 32 or more, and memory_bytes of 65536 or more")
        if self.memory_latency_ns * self.clock_mhz / 1000 > LONGEST_LATENCY:
            raise InputError(f"the memory's latency is over {LONGEST_LATENCY:,} cycles; clocks are in MHz")

    def _ecp5_system(self) -> dict[str, Any]:
        """What `accel build` makes: a 16-bit SDRAM on the engine's clock, and a PC on a serial line."""
        system = {
            "name": self.platform.rpartition(":")[2],
            "family": "ecp5",
            "port_bits": 32,
            "memory_bytes": self.sdram.size,
            "memory_mhz": self.clock_mhz,
            "memory_width": 16,
            "memory_latency_ns": 200,
            "link": f"serial, {self.baud / 1e6:g} Mbaud",
            "link_megabytes": SERIAL_MEGABYTES * (self.baud / DEFAULT_BAUD),
            "link_latency_us": 4000,
            "host_megaops": 10_000,
            "host_megasamples": 500,
        }
        if any(getattr(self, name) is not None for name in RESOURCES):
            return system
        device = self.open_platform().device
        if (size := device.rpartition("-")[2]) not in ECP5_BUDGETS:
            raise InputError(f"the platform must have an ECP5, not a {device}")
        return system | ECP5_BUDGETS[size]

    def _check_kinds(self) -> None:
        for field in dataclasses.fields(self):
            value, kind = getattr(self, field.name), str(field.type).split()[0]
            if kind == "str" and not isinstance(value, str):
                raise InputError(f"{field.name} must be text in quotes, not {value!r}")
            if kind in ("int", "float") and value is not None:
                types, noun = ((int,), "whole number") if kind == "int" else ((int, float), "number")
                if type(value) not in types or not SMALLEST <= value <= LARGEST:
                    raise InputError(f"{field.name} must be a positive {noun}, not {value!r}")

    @property
    def limits(self) -> dict[str, int]:
        """What the engine may take of each resource that has a limit. Every memory block can be used."""
        given = {name: getattr(self, name) for name in RESOURCES if getattr(self, name)}
        logic = ("luts", "ffs", "dsps")
        return {
            name: max(int(limit * (self.usable if name in logic else 1)), 1) for name, limit in given.items()
        }

    @property
    def figures(self) -> dict[str, Any]:
        """The budget and the system as plain data, as reports give them."""
        names = (field.name for field in dataclasses.fields(self) if field.name not in BUILD_FIELDS)
        return {name: getattr(self, name) for name in names} | {"limits": self.limits}

    @property
    def divisor(self) -> float:
        """Cycles in a serial bit."""
        return self.clock_mhz * 1e6 / self.baud

    def shares(self, resources: Mapping[str, int]) -> dict[str, float]:
        """How much of each limit a design takes.

        Args:
            resources: The design's cells, as under `resources` in a report.

        Returns:
            For each of `limits`, the share used: above 1 where the design does not fit.
        """
        return {name: resources[name] / limit for name, limit in self.limits.items()}

    def exceeded(self, config: EngineConfig, resources: Mapping[str, int]) -> list[str]:
        """The limits that an engine breaks.

        Args:
            config: The engine, whose port may be too wide.
            resources: Its cells, as under `resources` in a report.

        Returns:
            The limits' names, or an empty list if it fits.
        """
        over = [name for name, share in self.shares(resources).items() if share > 1]
        if config.port_bits > self.port_bits:
            over.append("port_bits")
        return over

    def suited(self, config: EngineConfig) -> EngineConfig:
        """An engine made to suit the board's memory.

        Args:
            config: The engine.

        Returns:
            A copy that addresses all of the memory, in bursts that it takes.
        """
        return config.replace(
            memory_bytes=1 << min(self.memory_bytes.bit_length() - 1, 30),
            max_burst=min(config.max_burst, self.max_burst or config.max_burst),
        )

    def engine_to_build(self) -> EngineConfig:
        """Check that a design can be built for this board. Predictions need none of this.

        Returns:
            The board's engine.

        Raises:
            InputError: If it has no platform or no engine, or its engine or clock does not suit the SDRAM.
        """
        if not self.platform:
            raise InputError(
                f"{self.name} has no ECP5 platform to build for. "
                "Try litex:NAME; for any other FPGA, `accel verilog` writes a core to put in your own design"
            )
        if self.engine is None:
            raise InputError(f"{self.name} names no engine to build; give it one, or use --engine")
        if self.engine.port_bits != 32:
            raise InputError(f"the SDRAM controller needs port_bits = 32, not {self.engine.port_bits}")
        if (wanted := self.engine.memory_bytes) > self.sdram.size:
            raise InputError(f"the engine's memory_bytes is {wanted}, but the SDRAM has {self.sdram.size}")
        if not SLOWEST_MHZ <= self.clock_mhz <= FASTEST_MHZ:
            raise InputError(f"the clock must be {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {self.clock_mhz:g}")
        return self.engine

    def open_platform(self) -> Any:
        """Amaranth's description of the board's pins and tools.

        Returns:
            A new instance of the class that `platform` names.

        Raises:
            UnavailableError: If amaranth-boards is not installed.
            InputError: If there is no such class.
        """
        module, _, name = self.platform.partition(":")
        if importlib.util.find_spec("amaranth_boards") is None:
            raise UnavailableError.lacking("amaranth-boards", "fpga")
        try:
            kind = getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"there is no platform '{self.platform}': {error}") from None
        return kind()


_PCIE_SYSTEM = {
    "name": "the board",
    "family": "",
    "usable": 1.0,
    "port_bits": 64,
    "memory_bytes": 128 << 20,
    "memory_mhz": 150,
    "memory_width": 32,
    "memory_latency_ns": 400,
    "link": "PCIe x1",
    "link_megabytes": 200,
    "link_latency_us": 20,
    "host_megaops": 1000,
    "host_megasamples": 100,
}
"""The defaults of a board without a platform: the DE2i-150's SDRAM, PCIe link and Atom."""
