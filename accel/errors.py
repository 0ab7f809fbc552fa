"""The errors that users see. Each message names the cause and, where there is one, the cure."""


class AccelError(Exception):
    """An error that the command line prints without a traceback."""

    exit_status = 2


class InputError(AccelError, ValueError):
    """A file, setting or array that cannot be used."""


class GraphError(InputError):
    """A graph that is malformed, or that fixed point cannot hold."""


class TooWideError(GraphError):
    """A value that no fixed-point format can hold."""


class PrecisionError(GraphError):
    """A graph whose program would be too far from float64 on its samples."""


class NoRoomError(InputError):
    """A program that is too large for a device, which has `room` bytes for it."""

    def __init__(self, message: str, room: int = 0) -> None:
        super().__init__(message)
        self.room = room


class UnavailableError(AccelError):
    """A backend or tool that was asked for and is not installed."""

    @classmethod
    def lacking(cls, package: str, extra: str | None = None) -> "UnavailableError":
        """The error for a missing `package`, with the command that installs it or the `extra` that has it.

        Args:
            package: What is missing.
            extra: The extra of this project that brings it. None installs the package by its own name.

        Returns:
            The error, to be raised.
        """
        if extra is None:
            return cls(f"{package} is not installed; run: pip install {package}")
        # The project is on no package index, so pip must be told where it is.
        return cls(
            f"{package} is not installed; in a clone of accel, run: pip install '.[{extra}]' "
            f"(or, with its git URL: pip install 'subspace-accel[{extra}] @ git+URL')"
        )


class PluginError(AccelError):
    """Another package's command or target that cannot be loaded, or whose name is taken."""


class DeviceError(AccelError):
    """A fault on a device while it ran."""

    exit_status = 1


class InputWarning(UserWarning):
    """Something about a file that the user should know, though the work goes on: lost packets, for one."""
