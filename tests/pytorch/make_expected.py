"""Writes expected.json: what PyTorch computes for a small network and batch.

Run `python tests/pytorch/make_expected.py` with torch installed. The sizes and Adam's
settings are those of the test in src/engine/conformance.rs.
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

LAGS = [1, 2, 5, 14]
ROWS, REALS, HIDDEN, LAYERS, CONTEXT, HORIZON = 5, 3, 6, 2, 9, 11
STEPS = CONTEXT - 1 + HORIZON
CLIP = 1.0

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
lstm = nn.LSTM(len(LAGS) + REALS, HIDDEN, LAYERS, batch_first=True)
head = nn.Linear(HIDDEN, 2)
linear = nn.Parameter(0.1 * torch.randn(len(LAGS)))
values = torch.randn(ROWS, max(LAGS) + STEPS)
reals = torch.randn(ROWS, STEPS, REALS)
observed = torch.rand(ROWS, HORIZON) > 0.2

parameters = {"head.weight": head.weight, "head.bias": head.bias, "head.lags": linear}
for layer in range(LAYERS):
    # Our layers have one bias where PyTorch's have two.
    getattr(lstm, f"bias_hh_l{layer}").requires_grad_(False).zero_()
    for ours, theirs in [("recurrent", "weight_hh"), ("bias", "bias_ih"), ("input", "weight_ih")]:
        parameters[f"lstm.{layer}.{ours}"] = getattr(lstm, f"{theirs}_l{layer}")


def mean_loss() -> Tensor:
    lagged = torch.stack([values[:, max(LAGS) - lag :][:, :STEPS] for lag in LAGS], dim=-1)
    outputs = head(lstm(torch.cat([lagged, reals], dim=-1))[0])[:, -HORIZON:]
    mean = outputs[..., 0] + lagged[:, -HORIZON:] @ linear
    sigma = nn.functional.softplus(outputs[..., 1]) + 1e-3
    return -torch.distributions.Normal(mean, sigma).log_prob(values[:, -HORIZON:])[observed].mean()


def numbers(tensor: Tensor) -> list[float]:
    return [float(f"{value:.9g}") for value in tensor.flatten().tolist()]


def named(part: Callable) -> dict[str, list[float]]:
    """Our matrices are [inputs, outputs]: the transpose of PyTorch's."""
    return {name: numbers(part(parameter).t()) for name, parameter in parameters.items()}


run = {
    "torch": torch.__version__,
    "values": [numbers(row) for row in values],
    "reals": [numbers(row) for row in reals],
    "observed": observed.tolist(),
    "weights": named(lambda parameter: parameter.data),
    "losses": [],
}
optimiser = torch.optim.AdamW(parameters.values(), lr=0.01, weight_decay=0.1)
clipped = []
for update in range(10):
    optimiser.zero_grad()
    loss = mean_loss()
    loss.backward()
    if update == 0:
        run["gradient"] = named(lambda parameter: parameter.grad)
    clipped.append(bool(nn.utils.clip_grad_norm_(parameters.values(), CLIP) > CLIP))
    optimiser.step()
    run["losses"].append(loss.item())
assert any(clipped) and not all(clipped), "the run must cover both sides of the clip"
run["final_weights"] = named(lambda parameter: parameter.data)
Path(__file__).with_name("expected.json").write_text(json.dumps(run) + "\n")
