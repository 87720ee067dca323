"""What can go wrong, by kind. A failed read or write is an `OSError`."""


class DeepARError(Exception):
    """Any failure of deepar's own."""


class ConfigError(DeepARError, ValueError):
    """A setting or an argument is wrong."""


class DataError(DeepARError, ValueError):
    """The data can't be read or used."""


class ModelError(DeepARError, ValueError):
    """A model is untrained, absent, damaged or too new."""


class DeviceError(DeepARError, RuntimeError):
    """The device that was asked for isn't there."""


class ComputeError(DeepARError, RuntimeError):
    """Training or sampling failed, or gave numbers that aren't finite."""


class DeepARWarning(UserWarning):
    """Something to know before trusting a result."""
