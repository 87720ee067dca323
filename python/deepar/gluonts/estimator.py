"""Training on a GluonTS data set."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from gluonts.model.estimator import Estimator

from .. import _native
from .._calls import Listener, request, warn
from ..errors import DataError, ModelError
from ..model import DeepAR
from .arguments import by_position, to_settings
from .entries import FEATURES, Schema, of_periods
from .predictor import DeepARPredictor

Dataset = Iterable[Mapping[str, Any]]
# These only tune how GluonTS feeds its networks.
LOADER_ARGUMENTS = {"shuffle_buffer_length", "cache_data", "num_workers", "num_prefetch"}
# What a data set may hold that isn't read unless it is asked for, or at all.
UNUSED = {
    "feat_dynamic_real": "set num_feat_dynamic_real to use it",
    "feat_static_real": "set num_feat_static_real to use it",
    "past_feat_dynamic_real": "give deepar.DeepAR a frame and past_real to use it",
    "feat_dynamic_cat": "give deepar.DeepAR a frame and dynamic_cat to use it",
}


class TrainOutput(NamedTuple):
    """As GluonTS's, with `None` for the parts of PyTorch and Lightning."""

    transformation: None
    trained_net: None
    trainer: None
    predictor: DeepARPredictor


class DeepAREstimator(Estimator):
    """Takes the arguments of GluonTS's PyTorch estimator and of its MXNet one, and also `seed`.

    What is left out takes deepar's default. What can't be honoured is an error or a warning that
    names it. As in GluonTS, features are used only if `num_feat_*` or `use_feat_*` asks for them.
    """

    def __init__(self, freq: str, prediction_length: int, *others: Any, **named: Any) -> None:
        super().__init__()
        arguments = dict(**by_position(others), **named)
        counts: dict[str, int | None] = {}
        for field in FEATURES:
            count, is_used = arguments.pop(f"num_{field}", 0), arguments.pop(f"use_{field}", False)
            if count or is_used:
                counts[field] = count or None
        self.freq, self.prediction_length = freq, prediction_length
        self.context_length = arguments.get("context_length") or prediction_length
        self.schema = Schema(of_periods(freq), counts)
        self.settings = {"prediction_length": prediction_length, **to_settings(arguments)}
        request(self.settings)

    def train(
        self, training_data: Dataset, validation_data: Dataset | None = None, **others: Any
    ) -> DeepARPredictor:
        """Trains from scratch."""
        return self._train(None, training_data, {"validation_data": validation_data, **others})

    def train_model(
        self,
        training_data: Dataset,
        validation_data: Dataset | None = None,
        from_predictor: DeepARPredictor | None = None,
        **others: Any,
    ) -> TrainOutput:
        """Trains from scratch, or on from the weights of `from_predictor`."""
        train = self.train if from_predictor is None else partial(self.train_from, from_predictor)
        return TrainOutput(None, None, None, train(training_data, validation_data, **others))

    def train_from(
        self,
        predictor: DeepARPredictor,
        training_data: Dataset,
        validation_data: Dataset | None = None,
        **others: Any,
    ) -> DeepARPredictor:
        """Trains on from the weights of `predictor`."""
        if not isinstance(predictor, DeepARPredictor):
            raise ModelError("only a predictor of deepar's own can be trained further")
        others = {"validation_data": validation_data, **others}
        return self._train(predictor.model._trained(), training_data, others)

    def _train(
        self, parent: _native.Model | None, data: Dataset, others: Mapping[str, Any]
    ) -> DeepARPredictor:
        for name, value in others.items():
            if value is not None and name not in LOADER_ARGUMENTS:
                held_out = ", because training holds out windows of its own"
                warn(f"{name} is ignored{held_out if name == 'validation_data' else ''}")
        entries = iter(data)
        first = next(entries, None)
        if first is None:
            raise DataError("the data set has no entries")
        for field, cure in UNUSED.items():
            if field in first and field not in self.schema.counts:
                warn(f"the data's {field} is not used; {cure}")
        model = DeepAR(**self.settings)
        with Listener() as listener:
            given = self.schema.to_data(chain([first], entries)), request(self.settings)
            model._model = _native.Model.train(*given, listener, parent, parent)
        return DeepARPredictor(model, self.schema)
