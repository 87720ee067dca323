"""Times a PyTorch cuDNN LSTM loop of deepar's shape, and prints the seconds as JSON.

It works on made-up windows with 40 lags, 7 other inputs, a context of 48 and a horizon of 48, which
stay on the device. Each piece of work is timed eagerly and, on a GPU, captured in a CUDA graph.
"""

import argparse
import json
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

SEASONS = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720]
LAGS = [*range(1, 8), *(season + step for season in SEASONS for step in (-1, 0, 1))]
REALS, WARMUP, HORIZON, PATHS = 7, 47, 48, 100
State = tuple[Tensor, Tensor] | None
Work = Callable[[], None]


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


def seconds_each(work: Work, device: str) -> float:
    def timed(times: int) -> float:
        started = time.perf_counter()
        for _ in range(times):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / times

    timed(3)
    return timed(max(3, round(0.5 / timed(1))))


def network_work(hidden: int, batch: int, device: str) -> dict[str, Work]:
    """A new network's update on `batch` windows, and its roll-out of as many series."""
    network = Network(hidden).to(device)
    on_gpu = device == "cuda"
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, fused=on_gpu, capturable=on_gpu)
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
        network.eval()
        _, _, state = network(values[:, places[:WARMUP]], reals[:, :WARMUP], None)
        state = tuple(part.repeat_interleave(PATHS, 1) for part in state)
        paths, known = (each.repeat_interleave(PATHS, 0) for each in (values, reals))
        for t in range(WARMUP, steps):
            mean, sigma, state = network(paths[:, places[t : t + 1]], known[:, t : t + 1], state)
            paths[:, reach + t] = (mean + sigma * torch.randn_like(mean))[:, 0]

    return {"update": update, "roll_out": roll_out}


def captured(work: Work) -> torch.cuda.CUDAGraph:
    """A capture must follow a few ordinary runs, on a stream other than the default one."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph


def measure(work: Work, device: str) -> dict[str, float | str]:
    eager = seconds_each(work, device)
    if device != "cuda":
        return {"eager": eager}
    try:
        graph = captured(work)
    except RuntimeError as error:
        return {"eager": eager, "graph_failure": str(error)}
    return {"eager": eager, "graph": seconds_each(graph.replay, device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["update", "roll_out"])
    parser.add_argument("units", type=int)
    parser.add_argument("batch", type=int)
    parser.add_argument("device")
    args = parser.parse_args()
    work = network_work(args.units, args.batch, args.device)[args.work]
    # PyTorch keeps its defaults, which let cuDNN use TF32. deepar's arithmetic is all f32.
    setup = {
        "pytorch": torch.__version__,
        "device": args.device,
        "cudnn_tf32": torch.backends.cudnn.allow_tf32,
        "matmul_tf32": torch.backends.cuda.matmul.allow_tf32,
    }
    print(json.dumps({**setup, "seconds": measure(work, args.device)}))


if __name__ == "__main__":
    main()
