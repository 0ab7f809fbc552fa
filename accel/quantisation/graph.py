"""A graph that can be compiled."""

from __future__ import annotations

from collections.abc import Iterable

from accel.errors import InputError
from accel.graph.computation import Computation, Ranges, Sample
from accel.graph.lower import lower
from accel.ir.program import Program
from accel.quantisation.exact import exact


class Graph(Computation):
    """Named outputs, and the states' next values. All are computed from the states before the run.

    `print` lists its operations.

    Args:
        outputs: Tensors by name.
        updates: For each state that changes, its value in the next run.

    Raises:
        GraphError: If it has neither, or two of its inputs, states and outputs share a name.

    Example:
        >>> x = accel.input("x", 2)
        >>> program = accel.Graph({"y": x * x}).compile({"x": [1.5, -3]})
        >>> accel.open_device("numpy").load(program)(x=[2, 0.5])["y"]
        array([4.  , 0.25])
    """

    def calibrate(self, samples: Sample | Iterable[Sample]) -> Ranges:
        """Find each tensor's range in float64.

        Args:
            samples: One sample or a list of them, which run in turn, the states carrying on.

        Returns:
            The least and the greatest finite value of each tensor.

        Raises:
            InputError: If a sample lacks an input, or holds NaN or infinity.
        """
        from accel.quantisation.statistics import Statistics

        return Statistics(self, samples).ranges

    def compile(
        self,
        calibration: Sample | Iterable[Sample] | None = None,
        *,
        bits: int | None = None,
        min_snr: float | None = None,
        ranges: Ranges | None = None,
    ) -> Program:
        """Choose formats, and return the integer program.

        With samples, the program is measured against float64 on them, and precision is raised where it is
        needed. Without, nothing is measured: formats are those stated, or hold the range that can be proved.

        Args:
            calibration: One sample or a list of them, each with an array for every input.
            bits: 16 or 8, to round each layer of a network to that width wherever the result survives it.
                Without it, tensors are rounded only where the graph says so or a multiplier needs it.
            min_snr: The floor, in dB above the error. The default is 40, or 20 at 8 bits.
            ranges: In place of samples, what `calibrate` found earlier. Nothing is measured.

        Returns:
            The program, for any device to load.

        Raises:
            PrecisionError: If no precision brings the program up to the floor or, without samples, a
                quotient or an exponential has too wide a range for one format.
            GraphError: If an input or a loop has neither a format nor samples, or a sum cannot be held.
            InputError: If a sample does not fit the inputs, or `bits` or `min_snr` come without samples.
        """
        if calibration is not None:
            from accel.quantisation.compiling import quantise

            return quantise(self, calibration, bits, min_snr).program
        if bits is not None or min_snr is not None:
            raise InputError("`bits` and `min_snr` need samples to measure the program on: compile(samples)")
        known = dict(ranges or {})
        return lower(exact(self, ranges=known), known, unmeasured=True)
