import deepar
import numpy as np
import pandas as pd
import pytest

BRIEFLY = {"epochs": 2, "num_batches_per_epoch": 3}


def sales(ids=("a", "b"), times=None):
    times = pd.date_range("2024-01-01", periods=60) if times is None else times
    values = np.random.default_rng(0).normal(50, 3, len(times)) + np.arange(len(times)) % 7
    parts = [
        pd.DataFrame({"unique_id": own, "ds": times, "y": values + at})
        for at, own in enumerate(ids)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="session")
def model():
    return deepar.DeepAR(prediction_length=5, **BRIEFLY).fit(sales())
