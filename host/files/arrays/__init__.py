"""Arrays in `.npy`, `.npz` and MATLAB files."""

from accel.host.files.arrays.reading import Entry, contents, read_array
from accel.host.files.arrays.writing import write_arrays

__all__ = ["Entry", "contents", "read_array", "write_arrays"]
