"""Times `deepar serve` beside GluonTS's `predict`, and loads it: benches/serving.py PANEL_FOLDER

The panel is hourly, as for speed.py. Memory is read from /proc, so this needs Linux.
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import harness
import speed

CLIENTS, SECONDS = 64, 60
FIRST_SERIES = """
import json, sys, pandas as pd
groups = pd.read_parquet(sys.argv[1]).groupby("item_id", sort=False, observed=True)
print(json.dumps([
    {"item_id": name, "start": str(rows["timestamp"].iloc[0]), "target": rows["target"].tolist()}
    for name, rows in list(groups)[: int(sys.argv[2])]
]))
"""


def ask(connection: http.client.HTTPConnection, body: bytes) -> bytes:
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response.read()


def median_seconds(address: str, body: bytes) -> float:
    connection, times = http.client.HTTPConnection(address), []
    for _ in range(100):
        started = time.perf_counter()
        ask(connection, body)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def load(address: str, pid: int, bodies: list[bytes]) -> None:
    alone = [ask(http.client.HTTPConnection(address), body) for body in bodies]
    end = time.monotonic() + SECONDS

    def client(index: int) -> list[bool]:
        connection, answers = http.client.HTTPConnection(address), []
        while time.monotonic() < end:
            answers.append(ask(connection, bodies[index]) == alone[index])
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients, memory = pool.map(client, range(CLIENTS)), []
        for _ in range(6):
            time.sleep(SECONDS / 6 - 0.1)
            memory.append(f"{resident_mb(pid):.0f}")
        answers = [answer for own in clients for answer in own]
    print(f"{CLIENTS} clients got {len(answers)} answers in {SECONDS} s,", end=" ")
    print(f"{answers.count(False)} of them wrong. Memory every 10 s: {', '.join(memory)} MB.")


@contextmanager
def served(deepar: Path, flags: list[object]) -> Iterator[tuple[str, int]]:
    """Trains a model, and gives its server's address and process."""
    with tempfile.TemporaryDirectory() as model:
        harness.run(deepar, "train", "--model", model, *flags)
        command = [str(deepar), "serve", "--model", model, "--port=0", "--ctx=cpu", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                yield server.stdout.readline().strip().split("//")[1], server.pid
            finally:
                server.terminate()


def default_models(binaries: list[Path], panel: Path, instance: object) -> None:
    body = json.dumps({"instances": [instance]}).encode()
    flags = ["--data", panel / "data.parquet", "--prediction-length", speed.HORIZON]
    with ExitStack() as servers:
        addresses = [servers.enter_context(served(binary, flags))[0] for binary in binaries]
        turns = [[median_seconds(each, body) for each in addresses] for _ in range(speed.REPEATS)]
    ours, *others = (statistics.median(own) for own in zip(*turns, strict=True))
    print(f"One series with a default model: {1000 * ours:.2f} ms.")
    for baseline in others:
        print(f"That is {ours / baseline:.2f} of the baseline's time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--baseline", type=Path, help="another deepar binary to time beside ours")
    args, deepar = parser.parse_args(), harness.build()
    panel = args.panel
    python = harness.gluonts_python()
    instances = harness.run(python, "-c", FIRST_SERIES, panel / "data.parquet", CLIENTS).json()
    default_models([deepar, *filter(None, [args.baseline])], panel, instances[0])
    configuration = {"num_samples": 100}
    requests = [{"instances": [each], "configuration": configuration} for each in instances]
    bodies = [json.dumps(request).encode() for request in requests]
    peer = speed.peer_runs(panel, 40, 32, 1, predict={"one": [1, 50]})
    theirs = min(run.json()["one"] for run in peer)

    with served(deepar, speed.train_flags(panel, 40, 32, 1)) as (address, pid):
        ours = statistics.median(median_seconds(address, bodies[0]) for _ in range(speed.REPEATS))
        print(f"One series, 100 paths: {1000 * ours:.2f} ms over HTTP,", end=" ")
        print(f"GluonTS {1000 * theirs:.1f} ms: {theirs / ours:.1f} times as fast.")
        load(address, pid, bodies)


if __name__ == "__main__":
    main()
