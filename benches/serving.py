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
from concurrent.futures import ThreadPoolExecutor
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
    for _ in range(500):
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    panel, deepar = parser.parse_args().panel, harness.build()
    python = harness.gluonts_python()
    instances = harness.run(python, "-c", FIRST_SERIES, panel / "data.parquet", CLIENTS).json()
    configuration = {"num_samples": 100}
    requests = [{"instances": [each], "configuration": configuration} for each in instances]
    bodies = [json.dumps(request).encode() for request in requests]
    peer = speed.peer_runs(panel, 40, 32, 1, predict={"one": [1, 50]})
    theirs = min(run.json()["one"] for run in peer)

    with tempfile.TemporaryDirectory() as model:
        harness.run(deepar, "train", "--model", model, *speed.train_flags(panel, 40, 32, 1))
        command = [str(deepar), "serve", "--model", model, "--port=0", "--ctx=cpu", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip().split("//")[1]
                ours = median_seconds(address, bodies[0])
                print(f"One series, 100 paths: {1000 * ours:.2f} ms over HTTP,", end=" ")
                print(f"GluonTS {1000 * theirs:.1f} ms: {theirs / ours:.1f} times as fast.")
                load(address, server.pid, bodies)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
