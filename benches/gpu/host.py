"""Runs the bundle's programs within a stage's time, and keeps all that they say in one log."""

import importlib.util
import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

BUNDLE = Path(__file__).resolve().parent
# What deepar says when something other than its best kernels runs.
FALLBACKS = ["fail their test", "reference engine", "goes unused", "short of memory"]


class Failure(Exception):
    """Ends a stage, and no other."""


@dataclass
class Ran:
    seconds: float
    output: str

    def json(self) -> Any:
        return json.loads(self.output)


def environment() -> dict[str, str]:
    """Wide networks need cuBLAS, and PyTorch's wheels bring one for a host that has no other."""
    torch = importlib.util.find_spec("torch")
    packages = Path(torch.origin).parent.parent if torch and torch.origin else BUNDLE
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, packages.glob("nvidia/*/lib"))]
    path = os.pathsep.join(filter(None, folders))
    own = {"LD_LIBRARY_PATH": path, "DEEPAR": str(BUNDLE / "deepar"), "DEEPAR_TEST_GPU": "1"}
    return {**os.environ, **own}


class Host:
    def __init__(self, log: TextIO, scratch: Path) -> None:
        self.log, self.scratch, self.environment = log, scratch, environment()
        self.deadline = 0.0

    def run(self, *command: object) -> Ran:
        words, started = [str(word) for word in command], time.perf_counter()
        print("$", *words, file=self.log, flush=True)
        try:
            process = subprocess.Popen(
                words,
                cwd=self.scratch,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise Failure(f"{words[0]} is not installed") from error
        try:
            output, messages = process.communicate(timeout=max(self.deadline - started, 0))
            fault = f"ended with {process.returncode}" if process.returncode != 0 else None
        except subprocess.TimeoutExpired:
            # The tests and the sanitizers start programs of their own.
            os.killpg(process.pid, signal.SIGKILL)
            (output, messages), fault = process.communicate(), "ran out of time"
        seconds = time.perf_counter() - started
        print(messages, output, sep="", file=self.log, flush=True)
        if fault:
            last_words = (messages + output).strip()[-300:]
            raise Failure(f"{Path(words[0]).name} {fault}: {last_words}")
        for line in messages.splitlines():
            if any(sign in line for sign in FALLBACKS):
                raise Failure(f"a fallback ran: {line}")
        return Ran(seconds, output)

    def deepar(self, *arguments: object) -> Ran:
        return self.run(BUNDLE / "deepar", *arguments)
