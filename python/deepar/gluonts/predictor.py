"""Forecasts in GluonTS's own types."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import count, islice
from pathlib import Path
from typing import Any

from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

from .._calls import Listener, plain
from .._settings import PREDICTION_KEYS
from ..model import DeepAR, to_array
from .arguments import to_settings
from .entries import Schema

# Enough entries to keep a GPU busy, and few enough that a data set need not fit in memory.
ENTRIES_AT_ONCE = 2048


class DeepARPredictor(Predictor):
    """A trained model. `model` is the `deepar.DeepAR` inside."""

    def __init__(self, model: DeepAR, schema: Schema) -> None:
        settings = model.describe()["model"]
        super().__init__(settings["prediction_length"])
        self.context_length = settings["context_length"]
        self.model, self.schema, self.freq = model, schema, schema.freq

    def predict(
        self, dataset: Iterable[Mapping[str, Any]], num_samples: int | None = None, **settings: Any
    ) -> Iterator[SampleForecast]:
        """One forecast for each entry, in order. One with no observed value gets NaN."""
        asked = self.model._request({"num_samples": num_samples, **settings})
        entries = iter(dataset)
        for first in count(0, ENTRIES_AT_ONCE):
            some = list(islice(entries, ENTRIES_AT_ONCE))
            if not some:
                return
            with Listener() as listener:
                data = self.schema.to_data(some, first)
                paths = self.model._trained().sample(data, asked, listener, keeps_places=True)
            for entry, samples in zip(some, to_array(*paths), strict=True):
                start = self.schema.start(entry) + len(entry["target"])
                yield SampleForecast(samples, start, entry.get("item_id"), entry.get("info"))

    def to(self, device: object) -> "DeepARPredictor":
        """Moves to a device such as `"cpu"` or `"cuda:1"`, and gives this predictor."""
        state, moved = self.model.__getstate__(), DeepAR()
        moved.__setstate__(state | {"settings": state["settings"] | to_settings({"ctx": device})})
        self.model = moved
        return self

    def serialize(self, path: Path) -> None:
        """Writes into the folder `path`. Its `model` is one that the `deepar` command opens."""
        path = Path(path)
        self.model.save(path / "model")
        # The device is chosen anew wherever the model is opened.
        keys = PREDICTION_KEYS - {"ctx", "threads"}
        settings = {key: value for key, value in self.model.settings.items() if key in keys}
        own = {"schema": asdict(self.schema), "settings": settings}
        (path / "deepar.json").write_text(json.dumps(own, default=plain))
        super().serialize(path)

    @classmethod
    def deserialize(
        cls, path: Path, device: object = None, ctx: object = None
    ) -> "DeepARPredictor":
        """Opens what `serialize` wrote, on PyTorch's `device` or MXNet's `ctx`."""
        own = json.loads((Path(path) / "deepar.json").read_text())
        settings = own["settings"] | to_settings({"ctx": ctx or device})
        return cls(DeepAR.load(Path(path) / "model", **settings), Schema(**own["schema"]))
