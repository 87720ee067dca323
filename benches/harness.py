"""What the benchmarks share: the binary, GluonTS's environment, and timing a process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "deepar"


@dataclass
class Run:
    seconds: float
    peak_mb: float
    output: str

    def json(self) -> Any:
        return json.loads(self.output)


def run(*command: object) -> Run:
    """Times a whole process. Its messages are shown only if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        messages.seek(0)
        if process.returncode != 0:
            sys.exit(f"{command} failed:\n{messages.read()}")
        per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
        return Run(seconds, usage.ru_maxrss / per_mb, output.read())


def build(*flags: str) -> Path:
    """The release binary. DEEPAR names one that is built already."""
    if "DEEPAR" in os.environ:
        return Path(os.environ["DEEPAR"])
    manifest = ROOT / "Cargo.toml"
    command = ["cargo", "build", "--release", "--message-format=json", "--manifest-path", manifest]
    artifacts = [json.loads(line) for line in run(*command, *flags).output.splitlines()]
    return Path(next(each["executable"] for each in artifacts if each.get("executable")))


def peak_gflops() -> float:
    """Of all this machine's threads, just now."""
    manifest = ROOT / "Cargo.toml"
    return float(run("cargo", "bench", "--bench", "peak", "--manifest-path", manifest).output)


def settings(**tables: dict[str, object]) -> list[str]:
    return [
        f"--set={table}.{key}={json.dumps(value)}"
        for table, keys in tables.items()
        for key, value in keys.items()
    ]


def gluonts_python(*others: str) -> Path:
    """Installs GluonTS, pyarrow and any `others` in an environment of their own, once."""
    python = CACHE / "gluonts" / "bin" / "python"
    if not (python.exists() and list(python.parent.parent.glob("lib/*/site-packages/gluonts"))):
        run(sys.executable, "-m", "venv", python.parent.parent)
        run(python, "-m", "pip", "install", "gluonts[torch]==0.17.0", "pyarrow")
    if others:
        run(python, "-m", "pip", "install", *others)
    return python


def gluonts(panel: Path, **options: object) -> Run:
    return run(gluonts_python(), ROOT / "benches" / "gluonts_side.py", panel, json.dumps(options))


def gluonts_threads(panel: Path) -> int:
    """The count that trains its default network the faster on this panel."""

    def seconds(threads: int) -> float:
        return float(gluonts(panel, threads=threads, trainer={"max_epochs": 2}).json()["train"])

    return min({1, os.cpu_count() or 1}, key=seconds)
