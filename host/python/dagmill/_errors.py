"""The errors that dagmill raises, and its warnings."""

import inspect
import warnings


class Error(Exception):
    """The base of dagmill's errors. The message says where, what, and what to do."""


class InputError(Error, ValueError):
    """A model, checkpoint, array or argument is malformed, does not fit, or is past a limit."""


class FileError(Error, OSError):
    """The operating system could not open, read or write a file."""


class DeviceError(Error, RuntimeError):
    """A device is absent or has failed."""


class DivergenceError(Error, ArithmeticError):
    """Training has made the loss or a parameter infinite or NaN."""


def warn(*notices: str) -> None:
    """Gives each as a warning about the line of the user's that called dagmill."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for notice in notices:
        warnings.warn(notice, stacklevel=level)
