"""A drop-in for GluonTS's `DeepAREstimator`, which needs neither torch nor mxnet."""

from .arguments import Trainer
from .estimator import DeepAREstimator
from .predictor import DeepARPredictor

__all__ = ["DeepAREstimator", "DeepARPredictor", "Trainer"]
