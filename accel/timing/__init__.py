"""The timing model: the engine's cycles from its compiled commands, without RTL.

It is a discrete-event simulation of the real command words, which moves no data. `blocks` decodes them into
basic blocks. `player` runs one: the dispatcher and the four units are coroutines that wait for each other's
events, while `port` serves the `bursts` of their transfers. `sampling` plays only a part of a long kernel,
and `prediction` adds the results up by kernel. Each latency is read from the hardware; none is fitted.
"""

from accel.timing.port import MemoryModel
from accel.timing.prediction import Prediction, predict

__all__ = ["MemoryModel", "Prediction", "predict"]
