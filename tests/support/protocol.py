"""An engine on the protocol bench, behind the real driver."""

from accel.engine.config import load_engine
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.simulated import SimulatedLink
from accel.sim.protocol.simulator import ProtocolSimulator


def protocol_engine(engine="tiny"):
    return EngineDevice(SimulatedLink(ProtocolSimulator(load_engine(engine))), engine)
