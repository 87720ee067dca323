"""On a GPU host: runs deepar's GPU checks, then times it beside a PyTorch cuDNN LSTM loop.

It runs from the folder that `bundle` makes. Both sides work on made-up windows with 40 lags, 7
other inputs, a context of 48 and a horizon of 48. Our update includes copying its batch to the
GPU, and our roll-out copying the paths back; PyTorch's data stays on the device.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
SEASONS = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720]
LAGS = [*range(1, 8), *(season + step for season in SEASONS for step in (-1, 0, 1))]
REALS, WARMUP, HORIZON, PATHS = 7, 47, 48, 100
State = tuple[Tensor, Tensor] | None


class Network(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(len(LAGS) + REALS, hidden, 2, dropout=0.1, batch_first=True)
        self.head = nn.Linear(hidden, 2)
        self.linear = nn.Linear(len(LAGS), 1, bias=False)

    def forward(self, lagged: Tensor, reals: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        top, state = self.lstm(torch.cat([lagged, reals], -1), state)
        outputs = self.head(top)
        mean = outputs[..., 0] + self.linear(lagged)[..., 0]
        return mean, nn.functional.softplus(outputs[..., 1]) + 1e-3, state


def seconds_each(work: Callable[[], None], device: str) -> float:
    def timed(times: int) -> float:
        started = time.perf_counter()
        for _ in range(times):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / times

    timed(3)
    return timed(max(3, round(0.5 / timed(1))))


def pytorch_seconds(hidden: int, batch: int, series: int, device: str) -> tuple[float, float]:
    network = Network(hidden).to(device)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, fused=device == "cuda")
    steps, reach = WARMUP + HORIZON, max(LAGS)
    values = torch.randn(batch, reach + steps, device=device)
    reals = torch.randn(batch, steps, REALS, device=device)
    places = (reach + torch.arange(steps)[:, None] - torch.tensor(LAGS)).to(device)

    def update() -> None:
        mean, sigma, _ = network(values[:, places], reals, None)
        mean, sigma = mean[:, WARMUP:], sigma[:, WARMUP:]
        loss = (0.5 * ((values[:, -HORIZON:] - mean) / sigma) ** 2 + sigma.log()).mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()

    @torch.no_grad()
    def roll_out() -> None:
        _, _, state = network(values[:series, places[:WARMUP]], reals[:series, :WARMUP], None)
        state = tuple(part.repeat_interleave(PATHS, 1) for part in state)
        paths, known = (each[:series].repeat_interleave(PATHS, 0) for each in (values, reals))
        for t in range(WARMUP, steps):
            mean, sigma, state = network(paths[:, places[t : t + 1]], known[:, t : t + 1], state)
            paths[:, reach + t] = (mean + sigma * torch.randn_like(mean))[:, 0]

    update_seconds = seconds_each(update, device)
    network.eval()
    return update_seconds, seconds_each(roll_out, device)


def environment() -> dict[str, str]:
    """PyTorch's wheels bring cuBLAS and cuRAND, which serve where the host has no others."""
    packages = Path(torch.__file__).parent.parent
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, packages.glob("nvidia/*/lib"))]
    path = os.pathsep.join(filter(None, folders))
    program = str(HERE / "deepar")
    return {**os.environ, "LD_LIBRARY_PATH": path, "DEEPAR": program, "DEEPAR_TEST_GPU": "1"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="40x32,40x1024,128x256", help="units x batch")
    parser.add_argument("--torch-device", default="cuda")
    args = parser.parse_args()
    checks = [
        ["deepar", "devices", "--ctx", "gpu"],
        ["unit-tests", "conformance"],
        ["gpu-tests", "--ignored", "--skip", "faults"],
    ]
    for program, *flags in checks:
        if subprocess.run([HERE / program, *flags], env=environment()).returncode != 0:
            sys.exit(f"{program} failed")

    command: list[str | Path] = [HERE / "deepar", "devices", "--json", "--benchmark", args.sizes]
    ours = json.loads(subprocess.check_output(command, env=environment()))
    print(f"\n{ours['gpus'][0]['name']}, PyTorch {torch.__version__} on {args.torch_device}\n")
    print("| Units | Batch | Update, ms | PyTorch | Ratio | Roll-out, ms | PyTorch | Ratio |")
    print("|---" * 8 + "|")
    for row in (row for row in ours["benchmark"] if row["device"] == "gpu:0"):
        sizes = row["hidden_size"], row["batch_size"]
        peer = pytorch_seconds(*sizes, row["series"], args.torch_device)
        cells = [
            f"{1000 * own:.2f} | {1000 * theirs:.2f} | {theirs / own:.1f}"
            for own, theirs in zip(
                [row["update_seconds"], row["rollout_seconds"]], peer, strict=True
            )
        ]
        print(f"| {sizes[0]} | {sizes[1]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
