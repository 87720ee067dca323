"""Threads, signals, forks, terminals, and the neighbours in a process."""

import multiprocessing
import os
import pty
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import deepar
import numpy as np
import pytest
from conftest import BRIEFLY, sales

HERE = Path(__file__).parent
ROOT = HERE.parent.parent


def python(code, **options):
    prelude = f"import sys; sys.path.insert(0, {str(HERE)!r})\n"
    options = {"stdout": subprocess.PIPE, "text": True, "timeout": 300, "check": True} | options
    return subprocess.run([sys.executable, "-c", prelude + code], **options).stdout


def test_the_readmes_example_runs():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "CEU0500000001" in python(example[1], cwd=ROOT)


def test_other_threads_run_and_ctrl_c_ends_a_training():
    # A shell's background job starts with Ctrl-C ignored, and Python then leaves it so.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        deepar.DeepAR(5, epochs=1_000_000).fit(sales())
    time.sleep(1)
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.1, "the training goes on unseen"


@pytest.mark.filterwarnings("ignore:This process")
@pytest.mark.parametrize("name", ["", "x.csv", "x.parquet"])
def test_it_works_after_fork(model, tmp_path, name):
    sales().to_csv(tmp_path / "x.csv", index=False)
    sales().to_parquet(tmp_path / "x.parquet")
    data = tmp_path / name if name else sales()
    expected = model.predict(data)

    def in_child():
        for own in (model, deepar.DeepAR(5, **BRIEFLY).fit(data)):
            assert np.array_equal(own.predict(data)["mean"], expected["mean"])

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_progress_is_shown_only_to_a_person():
    code = "import deepar, conftest; deepar.DeepAR(5, epochs=2).fit(conftest.sales())"
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=theirs, check=True)
    python(code, stderr=theirs)
    assert b"training on" in os.read(ours, 1 << 16)
    assert python(code, stderr=subprocess.STDOUT) == ""


def test_it_exports_no_cuda_symbol():
    listing = subprocess.check_output(["nm", "-D", deepar._native.__file__], text=True)
    names = [line.split()[-1] for line in listing.splitlines()]
    assert "PyInit__native" in names
    assert [name for name in names if re.match(r"_*(cu[A-Z]|cuda|cublas|curand|nvrtc)", name)] == []


@pytest.mark.parametrize("order", ["deepar, torch", "torch, deepar"])
@pytest.mark.parametrize("device", ["cpu", "gpu:0"])
def test_it_lives_beside_pytorch(order, device):
    pytest.importorskip("torch")
    variables = dict(os.environ, CUDA_VISIBLE_DEVICES="")
    if device != "cpu":
        if "DEEPAR_STAND_IN" not in os.environ:
            pytest.skip("DEEPAR_STAND_IN names no folder with the stand-in driver")
        variables = dict(os.environ, LD_LIBRARY_PATH=os.environ["DEEPAR_STAND_IN"])
    code = f"""import {order}, conftest
data = conftest.sales()
model = deepar.DeepAR(2, num_samples=16, **conftest.BRIEFLY).fit(data)
assert model.sample(data).shape == (2, 16, 2) and torch.ones(3).sum() == 3
print(model.describe()["device"], deepar.devices()["selected"])"""
    assert python(code, env=variables).split() == [device, device]


def test_cublas_is_found_among_the_interpreters_packages(tmp_path):
    if "DEEPAR_STAND_IN" not in os.environ:
        pytest.skip("DEEPAR_STAND_IN names no folder with the stand-in driver")
    for place in ["driver/libcuda.so.1", "packages/nvidia/cublas/lib/libcublas.so.13"]:
        (tmp_path / place).parent.mkdir(parents=True)
        (tmp_path / place).symlink_to(os.environ["DEEPAR_STAND_IN"] + "/libcuda.so.1")
    variables = dict(os.environ, LD_LIBRARY_PATH=str(tmp_path / "driver"))
    for name in ["VIRTUAL_ENV", "CONDA_PREFIX"]:
        variables.pop(name, None)
    code = f"""sys.path.insert(0, {str(tmp_path / "packages")!r})
import deepar, conftest
model = deepar.DeepAR(2, hidden_size=65, context_length=2, **conftest.BRIEFLY).fit(conftest.sales())
print(model.describe()["device"])"""
    assert python(code, env=variables).split() == ["gpu:0"]
