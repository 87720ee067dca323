"""Fast DeepAR probabilistic forecasts for many time series."""

import os
import sys

from ._native import VERSION as __version__
from ._native import search_packages
from .errors import (
    ComputeError,
    ConfigError,
    DataError,
    DeepARError,
    DeepARWarning,
    DeviceError,
    ModelError,
)
from .model import DeepAR, devices, score
from .results import Backtest, Plot, Report, Scores, Tuning

# A Jupyter kernel or a system Python names its packages in no environment variable.
search_packages(
    [folder for folder in sys.path if isinstance(folder, str) and os.path.isabs(folder)]
)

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
    "Report",
    "Scores",
    "Tuning",
    "__version__",
    "devices",
    "score",
]
