"""The ECP5's PLL, which makes the design's clock and the SDRAM's. The limits are its data sheet's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Instance

from accel.errors import InputError
from accel.hdl.boards.board import FASTEST_MHZ, SLOWEST_MHZ

SLOWEST_DETECTOR_MHZ = 10
OSCILLATOR_MHZ = 600
"""The middle of the oscillator's range, which is 400 to 800."""
PHASE_STEPS = 8
"""An output is shifted in eighths of the oscillator's period."""

CLOCK_LEAD_NS = 3
"""The SDRAM's clock comes this much before the design's.

That is the chip's hold time, with margin. Read data then straddles the design's next edge at any clock rate
that leaves time for the round trip.
"""


@dataclass(frozen=True)
class Pll:
    """Both outputs have one divider, so their rates cannot differ."""

    reference_mhz: float
    reference_divider: int
    feedback_divider: int

    @property
    def clock_mhz(self) -> float:
        return self.reference_mhz / self.reference_divider * self.feedback_divider

    @property
    def parameters(self) -> dict[str, int]:
        divider = round(OSCILLATOR_MHZ / self.clock_mhz)
        lag = round(PHASE_STEPS * divider * (1 - CLOCK_LEAD_NS * self.clock_mhz / 1000))
        phase = (divider - 1) // 2
        return {
            "CLKI_DIV": self.reference_divider,
            "CLKFB_DIV": self.feedback_divider,
            "CLKOP_DIV": divider,
            "CLKOP_CPHASE": phase,
            "CLKOP_FPHASE": 0,
            "CLKOS_DIV": divider,
            "CLKOS_CPHASE": phase + lag // PHASE_STEPS,
            "CLKOS_FPHASE": lag % PHASE_STEPS,
        }

    def instance(self, reference: Any, clock: Any, sdram_clock: Any, locked: Any) -> Instance:
        """The loop filter is set as Project Trellis's `ecppll` sets it."""
        parameters = self.parameters | {f"OUTDIVIDER_MUX{each}": f"DIV{each}" for each in "ABCD"}
        parameters |= dict.fromkeys(("PLLRST_ENA", "INTFB_WAKE", "STDBY_ENABLE", "DPHASE_SOURCE"), "DISABLED")
        parameters |= {"CLKOP_ENABLE": "ENABLED", "CLKOS_ENABLE": "ENABLED", "FEEDBK_PATH": "CLKOP"}
        attributes = {"ICP_CURRENT": 12, "LPF_RESISTOR": 8, "MFG_ENABLE_FILTEROPAMP": 1, "MFG_GMCREF_SEL": 2}
        inputs = dict.fromkeys(("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP"), 0)
        inputs |= dict.fromkeys(("PHASEDIR", "PHASESTEP", "PHASELOADREG"), 1)
        return Instance(
            "EHXPLLL",
            *(("p", name, value) for name, value in parameters.items()),
            *(("a", name, str(value)) for name, value in attributes.items()),
            *(("i", name, value) for name, value in inputs.items()),
            i_CLKI=reference,
            i_CLKFB=clock,
            o_CLKOP=clock,
            o_CLKOS=sdram_clock,
            o_LOCK=locked,
        )


def possible(reference_mhz: float) -> list[Pll]:
    """Every setting within the limits that suits the SDRAM, those with the fastest phase detector first."""
    settings = (
        Pll(reference_mhz, divider, feedback)
        for divider in range(1, int(reference_mhz / SLOWEST_DETECTOR_MHZ) + 1)
        for feedback in range(1, FASTEST_MHZ // SLOWEST_DETECTOR_MHZ + 1)
    )
    return [each for each in settings if SLOWEST_MHZ <= each.clock_mhz <= FASTEST_MHZ]


def pll_for(reference_mhz: float, clock_mhz: float) -> Pll:
    settings = possible(reference_mhz)
    for each in settings:
        if abs(each.clock_mhz / clock_mhz - 1) < 1e-4:
            return each
    rates = ", ".join(f"{rate:g}" for rate in sorted({round(each.clock_mhz, 4) for each in settings}))
    raise InputError(
        f"within its limits the PLL cannot make {clock_mhz:g} MHz from {reference_mhz:g}, but it can make "
        f"{rates or 'nothing that suits the SDRAM'}"
    )
