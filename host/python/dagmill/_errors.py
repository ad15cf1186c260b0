"""The errors that dagmill raises."""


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
