"""Expected failures. A message says what was seen, what is needed, and what to do next."""


class CellError(Exception):
    """A job could not be done."""

    exit_status = 1


class InputError(CellError):
    """A file, a setting or an argument is wrong."""

    exit_status = 2


class DeviceError(CellError):
    """An arm or a camera is absent, silent or misbehaving."""
