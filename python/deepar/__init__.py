"""Fast DeepAR probabilistic forecasts for many time series."""

from ._native import VERSION as __version__
from .errors import (
    ComputeError,
    ConfigError,
    DataError,
    DeepARError,
    DeepARWarning,
    DeviceError,
    ModelError,
)
from .model import DeepAR, devices
from .results import Backtest, Plot

__all__ = [
    "Backtest",
    "ComputeError",
    "ConfigError",
    "DataError",
    "DeepAR",
    "DeepARError",
    "DeepARWarning",
    "DeviceError",
    "ModelError",
    "Plot",
    "__version__",
    "devices",
]
