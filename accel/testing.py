"""Testing hardware with cocotb under pytest. See docs/codesign.md.

PYTEST_DONT_REWRITE, which spares a warning where a test imports this module and also names it as a plugin.
"""

from accel.host.testing.bench import Bench as Bench
from accel.host.testing.exchanges import Exchange as Exchange
from accel.host.testing.exchanges import unit_exchanges as unit_exchanges
from accel.host.testing.fixture import run_cocotb as run_cocotb

# `help` shows imported names only if they are listed.
__all__ = [name for name in dir() if not name.startswith("_")]
