"""From the arguments of GluonTS's PyTorch and MXNet estimators to our settings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._calls import warn
from ..errors import ConfigError

RENAMED = {
    "context_length": "context_length",
    "num_layers": "num_layers",
    "hidden_size": "hidden_size",
    "num_cells": "hidden_size",
    "dropout_rate": "dropout_rate",
    "lags_seq": "lags",
    "nonnegative_pred_samples": "non_negative",
    "num_parallel_samples": "num_samples",
    "batch_size": "batch_size",
    "num_batches_per_epoch": "num_batches_per_epoch",
    "lr": "learning_rate",
    "learning_rate": "learning_rate",
    "epochs": "epochs",
    "max_epochs": "epochs",
    "limit_train_batches": "num_batches_per_epoch",
    "clip_gradient": "clip_gradient",
    # GluonTS has no arguments for these.
    "seed": "seed",
    "threads": "threads",
}
# What can't be honoured, and what happens instead.
IGNORED = {
    "patience": "the learning rate follows a fixed schedule",
    "embedding_dimension": "it follows the number of categories",
    "default_scale": "each window's scale follows its series",
    "minimum_scale": "each window's scale follows its series",
    "time_features": "they follow the frequency",
    "imputation_method": "missing values are masked",
    "impute_missing_values": "missing values are masked",
    "num_imputation_samples": "missing values are masked",
    "train_sampler": "windows are drawn from all of the data",
    "validation_sampler": "training holds out windows of its own",
    "dropoutcell_type": "dropout is between the layers",
    "alpha": "activations have no penalty",
    "beta": "activations have no penalty",
    "init": "the weights have one initialisation",
    "callbacks": "there are no callbacks",
    "dtype": "the network computes in 32 bits",
}
# These say how to do the same thing, or what is counted from the data.
HARMLESS = {"hybridize", "add_default_callbacks", "cardinality"}
LIGHTNING_DISPLAY = {"enable_progress_bar", "enable_model_summary", "deterministic"}
LIKELIHOODS = {
    "StudentTOutput": "student_t",
    "NormalOutput": "gaussian",
    "GaussianOutput": "gaussian",
    "NegativeBinomialOutput": "negative_binomial",
}
# GluonTS's default, which moves no weight measurably.
NEGLIGIBLE_DECAY = 1e-8
NO_CLIPPING = 1e30
# The arguments that follow the horizon, in the order of each of GluonTS's estimators.
TORCH_ORDER = """context_length num_layers hidden_size lr weight_decay dropout_rate patience
    num_feat_dynamic_real num_feat_static_cat num_feat_static_real cardinality embedding_dimension
    distr_output scaling default_scale lags_seq time_features num_parallel_samples batch_size
    num_batches_per_epoch imputation_method trainer_kwargs train_sampler validation_sampler
    nonnegative_pred_samples"""
MXNET_ORDER = """trainer context_length num_layers num_cells cell_type dropoutcell_type dropout_rate
    use_feat_dynamic_real use_feat_static_cat use_feat_static_real"""


class Trainer:
    """Stands for `gluonts.mx.Trainer`. `ctx` is `"cpu"`, `"gpu"`, `"gpu:1"`, or MXNet's context."""

    def __init__(
        self,
        ctx: object = None,
        epochs: int | None = None,
        num_batches_per_epoch: int | None = None,
        learning_rate: float | None = None,
        clip_gradient: float | None = None,
        weight_decay: float | None = None,
        **others: Any,
    ) -> None:
        self.ctx = ctx
        self.epochs = epochs
        self.num_batches_per_epoch = num_batches_per_epoch
        self.learning_rate = learning_rate
        self.clip_gradient = clip_gradient
        self.weight_decay = weight_decay
        vars(self).update(others)


def by_position(values: Sequence[Any]) -> dict[str, Any]:
    is_mxnet = bool(values) and type(values[0]).__name__ == "Trainer"
    names = (MXNET_ORDER if is_mxnet else TORCH_ORDER).split()
    if len(values) > len(names):
        raise TypeError(f"name the arguments of DeepAREstimator that follow {names[-1]}")
    return dict(zip(names, values, strict=False))


def lightning_ctx(accelerator: object, devices: Any) -> str:
    if accelerator == "mps":
        warn("the accelerator 'mps' is ignored, because only NVIDIA's GPUs are used")
        return "cpu"
    if accelerator not in ("auto", "cpu", "gpu", "cuda"):
        raise ConfigError(f"the accelerator {accelerator!r} can't be used; use auto, cpu or gpu")
    if accelerator == "cpu" or str(devices) in ("auto", "1", "None"):
        return str(accelerator)
    if str(devices) == "-1":
        return "gpu:all"
    # A number counts GPUs, also as text. A list or a comma names them.
    listed = devices.split(",") if isinstance(devices, str) else devices
    indices = range(int(devices)) if str(devices).isdigit() else filter(str.strip, map(str, listed))
    return "gpu:" + ",".join(map(str, indices))


def from_lightning(given: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(given)
    settings: dict[str, Any] = {}
    if "accelerator" in rest or "devices" in rest:
        settings["ctx"] = lightning_ctx(rest.pop("accelerator", "auto"), rest.pop("devices", 1))
    for name, value in rest.items():
        if value is None or (name, value) == ("max_epochs", -1):
            continue
        if name == "limit_train_batches" and isinstance(value, float):
            if value != 1:
                warn(f"trainer_kwargs[{name!r}] is ignored, because an epoch has no end to share")
        elif name == "gradient_clip_val":
            settings["clip_gradient"] = value or NO_CLIPPING
        elif name in ("max_epochs", "limit_train_batches"):
            settings[RENAMED[name]] = value
        # To turn off what we don't have, such as a logger, is to ask for nothing.
        elif value and name not in LIGHTNING_DISPLAY:
            warn(f"trainer_kwargs[{name!r}] is ignored, because Lightning isn't used")
    return settings


def likelihood(output: object) -> str:
    name = type(output).__name__
    if name not in LIKELIHOODS and output not in LIKELIHOODS.values():
        raise ConfigError(f"distr_output is {name}; use one of {', '.join(LIKELIHOODS)}")
    return LIKELIHOODS.get(name, str(output))


def to_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What is `None` takes our default."""
    settings: dict[str, Any] = {}
    for name, value in arguments.items():
        if value is None or name in HARMLESS or (name, value) == ("cell_type", "lstm"):
            continue
        if name in RENAMED:
            settings[RENAMED[name]] = value
        elif name == "trainer":
            settings |= to_settings(vars(value))
        elif name == "trainer_kwargs":
            settings |= from_lightning(value)
        elif name == "ctx":
            # MXNet writes its contexts as cpu(0) and gpu(1), and PyTorch its devices as cuda:1.
            text = re.sub(r"cpu.*", "cpu", str(value)).replace("cuda", "gpu")
            settings["ctx"] = re.sub(r"gpu\((\d+)\)", r"gpu:\1", text)
        elif name == "distr_output":
            settings["likelihood"] = likelihood(value)
        elif name == "scaling":
            settings["scaling"] = "mean" if value else "none"
        elif name == "weight_decay":
            if value > NEGLIGIBLE_DECAY:
                warn(
                    "weight_decay is applied as in AdamW, which is weaker than GluonTS's L2 penalty"
                )
            settings["weight_decay"] = value
        elif name == "cell_type":
            raise ConfigError(f"cell_type is {value!r}, but the cells are always LSTM")
        elif name not in IGNORED:
            raise TypeError(f"DeepAREstimator takes no argument {name!r}")
        elif not isinstance(value, int | float) or value != 0:
            warn(f"{name} is ignored, because {IGNORED[name]}")
    return settings
