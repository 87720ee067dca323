"""Counts the GPU engine's work, and holds each count to its limit: counts.py DEEPAR STAND_IN

Launches and libraries come from running the binary on the stand-in driver, with default settings on
hourly series of M4 Hourly's lengths and horizon. The rest come from the machine code that is inside
the binary. Counts show that work was removed; they are not speeds.
"""

import json
import math
import os
import re
import struct
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

MOST = {
    "launches_per_round": 12,
    "forward_instructions": 200,
    "backward_instructions": 240,
    "barriers_per_step": 1,
    "nvidia_libraries": 1,
}
LEAST_FMA_SHARE = 0.8
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
# The default network has 40 units and a Gaussian likelihood.
FORWARD, BACKWARD, ROLL_OUT = "fast_forward_40", "fast_backward_40", "fast_roll_out_gaussian"

# An instruction's address, its operation, and the address that it branches to, if any.
Instruction = tuple[int, str, int | None]


def write_hourly(path: Path) -> None:
    start = datetime(2024, 1, 1)
    rows = [
        f"H{series},{start + timedelta(hours=hour)},{100 + 20 * math.sin(hour / 3.82 + series):.2f}"
        for series, length in enumerate([748, 1008, 1008])
        for hour in range(length)
    ]
    path.write_text("\n".join(["item_id,timestamp,target", *rows]))


class Runner:
    """Runs the binary in a folder, and notes which of NVIDIA's libraries it asks the system for."""

    def __init__(self, deepar: Path, stand_in: Path, folder: Path) -> None:
        self.deepar, self.folder = deepar, folder
        self.libraries: set[str] = set()
        # With the driver alone there, needing anything else is a failure.
        (folder / "libcuda.so.1").symlink_to(stand_in / "libcuda.so.1")
        write_hourly(folder / "hourly.csv")

    def trace(self, *arguments: str) -> list[str]:
        settings = {"LD_LIBRARY_PATH": ".", "LD_DEBUG": "libs", "STAND_IN_TRACE": "trace"}
        command = [str(self.deepar), *arguments, "--data", "hourly.csv", "--ctx", "gpu"]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | settings, capture_output=True, text=True
        )
        if done.returncode != 0 or "device: gpu:0 (Stand-in 0)," not in done.stderr:
            sys.exit(f"{command} didn't run on the fast kernels:\n{done.stderr}")
        self.libraries.update(re.findall(r"find library=(lib(?:cu|nvrtc|nvJit)\w*)", done.stderr))
        return (self.folder / "trace").read_text().splitlines()

    def launches_per_round(self, members: int) -> int:
        """What lies between the ends of the last two updates."""
        settings = [f"model.ensemble_size={members}", "model.dropout_rate=0.1", "trainer.epochs=1"]
        flags = [f"--set={each}" for each in [*settings, "trainer.num_batches_per_epoch=2"]]
        trace = self.trace("train", "--prediction-length=48", *flags)
        work = [line for line in trace if line.startswith(("launch", "product"))]
        ends = [place for place, line in enumerate(work) if "apply_update" in line]
        last_round = work[ends[-2] + 1 :]
        expected = f"launch {FORWARD} threads={members * 32 * 160} gpu=0"
        if expected not in last_round:
            sys.exit(f"the last round lacks {expected!r}: {last_round}")
        return len(last_round)


def our_fatbin(binary: bytes) -> bytes:
    """candle brings fatbins too. A header has the magic, a version, its own size and the rest's."""
    for found in re.finditer(re.escape(FATBIN_MAGIC), binary):
        _, version, header, size = struct.unpack_from("<IHHQ", binary, found.start())
        fatbin = binary[found.start() : found.start() + header + size]
        if version == 1 and len(fatbin) == header + size and FORWARD.encode() in fatbin:
            return fatbin
    sys.exit("the binary has no fatbin with the fast kernels")


def cuobjdump(fatbin: Path, *flags: str) -> str:
    return subprocess.check_output(["cuobjdump", *flags, str(fatbin)], text=True)


def instructions(fatbin: Path, kernel: str) -> list[Instruction]:
    listing = cuobjdump(fatbin, "--dump-sass", "--gpu-architecture=sm_90", "--function", kernel)
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?(\w+)([^;]*);", listing)
    return [
        (int(address, 16), operation, int(rest.split()[-1], 16) if operation == "BRA" else None)
        for address, operation, rest in lines
    ]


def innermost_loops(code: list[Instruction]) -> list[list[str]]:
    """The operations of each loop that holds no other. A loop is a branch backwards."""
    loops = [(to, at) for at, _, to in code if to is not None and to < at]
    innermost = [
        (first, last)
        for first, last in loops
        if not any(first <= other[0] and other[1] < last for other in loops)
    ]
    return [[name for at, name, _ in code if first <= at <= last] for first, last in innermost]


def step_of(fatbin: Path, kernel: str) -> list[str]:
    """The loop over the steps, which is the only one with a barrier, and isn't unrolled."""
    (step,) = [loop for loop in innermost_loops(instructions(fatbin, kernel)) if "BAR" in loop]
    return step


def fma_share(fatbin: Path) -> float:
    """The least among the loops that multiply a layer's states, which are the longest."""
    loops = innermost_loops(instructions(fatbin, ROLL_OUT))
    most = max(loop.count("FFMA") for loop in loops)
    return min(round(most / len(loop), 3) for loop in loops if loop.count("FFMA") == most)


def forbidden_code(fatbin: Path) -> list[str]:
    """Spills and atomics, in every kernel on every architecture."""
    usage = cuobjdump(fatbin, "--dump-resource-usage")
    stacks = re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+)", usage)
    faults = [f"{kernel} has a stack of {size} bytes" for kernel, size in stacks if size != "0"]
    ptx = cuobjdump(fatbin, "--dump-ptx")
    if not stacks or f".entry {FORWARD}" not in ptx:
        faults.append("the fatbin lacks its machine code or its PTX")
    if re.search(r"\b(atom|red)\.", ptx):
        faults.append("a kernel uses atomics")
    return faults


def main() -> None:
    deepar, stand_in = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        runner, fatbin = Runner(deepar, stand_in, Path(scratch)), Path(scratch, "deepar.fatbin")
        launches = max(runner.launches_per_round(members) for members in (1, 8, 3))
        runner.trace("predict")
        fatbin.write_bytes(our_fatbin(deepar.read_bytes()))
        forward, backward = step_of(fatbin, FORWARD), step_of(fatbin, BACKWARD)
        share, faults = fma_share(fatbin), forbidden_code(fatbin)
        listed = re.findall(r"sm_(\d+)\.cubin", cuobjdump(fatbin, "--list-elf"))
    counts = {
        "launches_per_round": launches,
        "forward_instructions": len(forward),
        "backward_instructions": len(backward),
        "barriers_per_step": max(forward.count("BAR"), backward.count("BAR")),
        "nvidia_libraries": len(runner.libraries),
    }
    architectures = sorted(map(int, listed))
    print(json.dumps({**counts, "rollout_fma_share": share, "architectures": architectures}))

    faults += [
        f"{key} is not from 1 to {most}"
        for key, most in MOST.items()
        if not 1 <= counts[key] <= most
    ]
    if share < LEAST_FMA_SHARE:
        faults.append(f"rollout_fma_share is below {LEAST_FMA_SHARE}")
    if architectures != ARCHITECTURES:
        faults.append(f"architectures is not {ARCHITECTURES}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
